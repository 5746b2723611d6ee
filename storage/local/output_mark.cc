#include "storage/local/output_mark.h"

#include <fmt/core.h>
#include <sys/xattr.h>

#include <cstdint>
#include <string>

namespace tfkeep::storage {
namespace {

constexpr const char* attribute = "user.tfkeep";

/// A hash, which fits in the inode. It is FNV-1a, since later releases must compute the same.
std::uint64_t mark_for(const Path& file, const Path& name, std::string_view output) {
  std::error_code missing;
  const std::string facts =
      fmt::format("{}/{}/{}/{}", output, name.native(), file_size(file, missing),
                  last_write_time(file, missing).time_since_epoch().count());
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char each : facts) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3;
  return hash;
}

}  // namespace

void set_mark(const Path& staged, const Path& name, std::string_view output) {
  const std::uint64_t mark = mark_for(staged, name, output);
  lsetxattr(staged.c_str(), attribute, &mark, sizeof mark, 0);
}

bool is_marked(const Path& folder, const Path& name, std::string_view output) {
  const Path file = folder / name;
  std::uint64_t mark = 0;
  return lgetxattr(file.c_str(), attribute, &mark, sizeof mark) == sizeof mark &&
         mark == mark_for(file, name, output);
}

}  // namespace tfkeep::storage
