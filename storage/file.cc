#include "storage/file.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <atomic>

#include "storage/local/temporary_names.h"

namespace tfkeep {
using namespace storage;

namespace {

std::atomic<FileSystem*> replacement_files{nullptr};

}  // namespace

void File::read_exactly(std::uint64_t offset, MutableBytes target) const {
  const std::size_t count = read_at(offset, target);
  if (count < target.size()) {
    throw Error(ErrorCode::Truncated, Location{path_, offset + count},
                fmt::format("the file ends, but is needed up to byte {}", offset + target.size()),
                "copy the file again");
  }
}

FileSystem& storage::file_system() {
  FileSystem* replacement = replacement_files.load();
  return replacement != nullptr ? *replacement : operating_system_files();
}

void storage::replace_file_system(FileSystem* replacement) { replacement_files = replacement; }

std::unique_ptr<File> storage::open_input(const std::filesystem::path& path) {
  if (path == "-") return standard_input();
  if (is_folder(path)) {
    throw Error(ErrorCode::WrongKind, Location{path}, "this is a folder", "name a file in it");
  }
  return file_system().open(path);
}

std::string storage::read_file(const std::filesystem::path& path, std::uint64_t limit) {
  const auto file = open_input(path);
  std::string content;
  std::byte piece[16384];
  while (const std::size_t count = file->read(piece)) {
    if (content.size() + count > limit) {
      throw Error(ErrorCode::Unsupported, Location{path},
                  fmt::format("the file is larger than the limit of {} bytes", limit));
    }
    content += text_of(Bytes(piece, count));
  }
  return content;
}

std::filesystem::path storage::folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

void storage::create_folders(const std::filesystem::path& folder) {
  if (is_folder(folder)) return;
  const std::filesystem::path parent = folder_of(folder);
  if (parent != folder) create_folders(parent);
  if (file_system().create_folder(folder)) {
    if (!is_temporary_path(folder)) file_system().sync_folder(parent);  // Else, if it is published.
  } else if (!is_folder(folder)) {
    throw Error(ErrorCode::WrongKind, Location{folder}, "this is a file, but a folder is needed",
                "choose another name");
  }
}

void storage::discard(const std::filesystem::path& path) noexcept {
  try {
    file_system().remove(path);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this function's purpose
  }
}

}  // namespace tfkeep
