#include "storage/paths.h"

#include <tfkeep/error.h>

#include <algorithm>

#include "storage/bucket/address.h"
#include "storage/store.h"

namespace tfkeep::storage {
namespace {

bool follows_working_folder(const Path& path) {
  return path.is_relative() && !path.empty() && path != "-" && is_local(path);
}

}  // namespace

std::string_view scheme_of(const Path& path) {
  const std::string_view text = path.native();
  const std::size_t colon = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+");
  // One slash will do, since path classes turn the two into one.
  const bool is_url = colon != text.npos && colon >= 2 && text.substr(colon).starts_with(":/");
  return is_url ? text.substr(0, colon) : std::string_view();
}

bool is_url(const Path& path) { return is_bucket_scheme(scheme_of(path)); }

Path with_both_slashes(Path path) {
  if (!is_url(path)) return path;
  std::string text = path;
  const std::size_t slash = text.find('/');
  return text[slash + 1] == '/' ? text : text.insert(slash, "/");
}

bool is_in_same_place(const Path& one, const Path& other) {
  const auto bucket_of = [](const Path& path) {
    if (!is_url(path)) return std::string();
    const std::string url = with_both_slashes(path);
    return url.substr(0, url.find('/', url.find("//") + 2));
  };
  return bucket_of(one) == bucket_of(other);
}

Path folder_of(const Path& path) {
  // Nothing lies above a bucket.
  if (is_url(path) && std::distance(path.begin(), path.end()) <= 2) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

Path absolute_path(const Path& path) { return is_local(path) ? absolute(path) : path; }

Path normal_path(const Path& path) { return with_both_slashes(path.lexically_normal()); }

Path anchored(const Path& path) {
  if (!follows_working_folder(path)) return path;
  std::error_code gone;
  const Path working = std::filesystem::current_path(gone);
  if (gone) throw Error(ErrorCode::NotFound, Location{path}, "the working folder has been deleted");
  return working / "." / path;
}

std::vector<Path> all_anchored(const std::vector<Path>& paths) {
  std::vector<Path> all = paths;
  Path anchor;
  for (Path& path : all) {
    if (!follows_working_folder(path)) continue;
    if (anchor.empty()) anchor = anchored(".").parent_path();
    path = anchor / path;
  }
  return all;
}

bool lies_in(const Path& folder, const Path& inner) {
  if (inner.is_absolute() || std::ranges::count(inner, "..") != 0) return false;
  for (Path above = inner.parent_path(); !above.empty(); above = above.parent_path()) {
    if (store_of(folder).is_alias(folder / above)) return false;
  }
  return true;
}

}  // namespace tfkeep::storage
