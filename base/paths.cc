#include "base/paths.h"

#include <tfkeep/error.h>

#include <algorithm>

namespace tfkeep::inline base {

void refuse_if_url(const std::filesystem::path& path) {
  const std::string& text = path.native();
  const std::size_t colon = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+");
  // One slash will do, since path classes turn the two into one.
  if (colon == std::string::npos || colon < 2 || text.compare(colon, 2, ":/") != 0) return;
  if (std::error_code missing; exists(*path.begin(), missing)) return;
  throw Error(ErrorCode::Unsupported, Location{path},
              "this is a URL, and tfkeep works only with local paths",
              "mount the bucket, as gcsfuse or s3fs do, or copy the files");
}

std::filesystem::path anchored(const std::filesystem::path& path) {
  if (path.is_absolute() || path.empty() || path == "-") return path;
  refuse_if_url(path);
  std::error_code gone;
  const std::filesystem::path working = std::filesystem::current_path(gone);
  if (gone) throw Error(ErrorCode::NotFound, Location{path}, "the working folder has been deleted");
  return working / "." / path;
}

std::vector<std::filesystem::path> all_anchored(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::filesystem::path> all = paths;
  std::filesystem::path anchor;
  for (std::filesystem::path& path : all) {
    if (path.is_absolute() || path == "-") continue;
    if (anchor.empty()) anchor = anchored(".").parent_path();
    path = anchor / path;
  }
  return all;
}

std::filesystem::path as_named(const std::filesystem::path& path) {
  constexpr std::string_view joint = "/./";
  const std::string& text = path.native();
  const std::size_t at = text.find(joint);
  if (at == std::string::npos || !path.is_absolute()) return path;
  const std::filesystem::path anchor = text.substr(0, std::max<std::size_t>(at, 1));
  const std::size_t rest = text.find_first_not_of('/', at + joint.size());
  const std::filesystem::path named = rest == std::string::npos ? "." : text.substr(rest);
  std::error_code gone;
  return anchor == std::filesystem::current_path(gone) ? named : anchor / named;
}

}  // namespace tfkeep::inline base
