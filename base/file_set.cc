#include "base/file_set.h"

#include <tfkeep/runtime.h>

#include "base/output_file.h"

namespace tfkeep {

using Path = std::filesystem::path;

void publish_together(const std::vector<Path>& names,
                      const std::function<void(std::size_t)>& publish, std::vector<Path> old) {
  const Path folder = folder_of(names[0]);
  if (names.size() == 1) std::erase(old, names[0]);  // One rename replaces it.
  std::vector<std::pair<Path, Path>> aside;
  std::size_t published = 0;
  try {
    throw_if_interrupted();
    for (const Path& path : old) {
      const Path hidden = temporary_path_in(folder);
      file_system().rename(path, hidden, FileSystem::Existing::Refuse);
      aside.emplace_back(hidden, path);
    }
    for (; published < names.size(); ++published) publish(published);
  } catch (const Error&) {
    while (published > 0) discard(names[--published]);
    for (const auto& [hidden, path] : aside)
      file_system().rename(hidden, path, FileSystem::Existing::Replace);
    throw;
  }
  const auto remove_old = [&] {
    for (const auto& [hidden, path] : aside) discard(hidden);
  };
  try {
    file_system().sync_folder(folder);
  } catch (const Error&) {
    remove_old();
    throw;
  }
  remove_old();
}

}  // namespace tfkeep
