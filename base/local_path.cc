#include "base/local_path.h"

#include <tfkeep/error.h>

namespace tfkeep {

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
  refuse_if_url(path);
  return absolute(path);
}

}  // namespace tfkeep
