#include "storage/local/temporary_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "storage/file.h"
#include "storage/local/mount.h"

namespace tfkeep::storage {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view temporary_prefix = ".tfkeep-partial-";
constexpr std::size_t temporary_digits = 16;
constexpr std::size_t mount_digits = 8;

std::string mount_mark(const Path& folder) {
  if (is_on_local_disk(folder)) return {};
  return fmt::format("{:0{}x}", mount_id(file_system().status(folder).identity.first),
                     mount_digits);
}

}  // namespace

Path temporary_path_in(const Path& folder) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}", temporary_prefix, random(), random());
}

Path lockable_path_in(const Path& folder) {
  // Not "./", which messages would show.
  return temporary_path_in(folder == "." ? Path() : folder) += mount_mark(folder);
}

bool is_lock_visible(const Path& file) {
  const Path claim = is_temporary_name(file.filename().native()) ? file : file.parent_path();
  const std::string name = claim.stem();
  const std::string writers_mark =
      is_temporary_name(name) ? name.substr(temporary_prefix.size() + temporary_digits) : "";
  return writers_mark == mount_mark(folder_of(claim));
}

bool is_temporary_name(std::string_view name) {
  if (name.ends_with(claimed_file_suffix)) name.remove_suffix(claimed_file_suffix.size());
  constexpr std::size_t shortest = temporary_prefix.size() + temporary_digits;
  return name.starts_with(temporary_prefix) &&
         (name.size() == shortest || name.size() == shortest + mount_digits) &&
         name.find_first_not_of("0123456789abcdef", temporary_prefix.size()) == std::string::npos;
}

bool is_temporary_path(const Path& path) {
  return std::ranges::any_of(path,
                             [](const Path& part) { return is_temporary_name(part.native()); });
}

bool is_in_staged_tree(const Path& path) {
  return std::adjacent_find(path.begin(), path.end(), [](const Path& outer, const Path& inner) {
           return is_temporary_name(outer.native()) && inner == staged_tree_name;
         }) != path.end();
}

Path without_temporary_names(const Path& path) {
  if (!is_temporary_path(path)) return path;
  Path known;
  for (auto part = path.begin(); part != path.end(); ++part) {
    if (!is_temporary_name(part->native())) {
      if (!part->empty() && *part != ".") known /= *part;
    } else if (++part == path.end() || *part != staged_tree_name) {
      break;
    }
  }
  return known.empty() ? "." : known;
}

}  // namespace tfkeep::storage
