#include "storage/local/temporary_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "storage/local/disk.h"
#include "storage/local/mount.h"

namespace tfkeep::storage {
namespace {

constexpr std::string_view temporary_prefix = ".tfkeep-partial-";
constexpr std::size_t temporary_digits = 16;
constexpr std::size_t mount_digits = 8;

std::string mount_mark(const Path& folder) {
  if (is_on_local_disk(folder)) return {};
  return fmt::format("{:0{}x}", mount_id(disk().status(folder).id.volume), mount_digits);
}

}  // namespace

Path temporary_path_in(const Path& folder) {
  std::random_device random;
  const std::string name =
      fmt::format("{}{:08x}{:08x}{}", temporary_prefix, random(), random(), mount_mark(folder));
  return folder == "." ? Path(name) : folder / name;
}

bool is_lock_visible(const Path& file) {
  const Path claim = is_temporary_name(file.filename().native()) ? file : file.parent_path();
  const std::string name = claim.stem();
  return name.substr(temporary_prefix.size() + temporary_digits) == mount_mark(folder_of(claim));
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

}  // namespace tfkeep::storage
