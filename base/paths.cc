#include "base/paths.h"

#include <algorithm>

namespace tfkeep::inline base {

Path as_named(const Path& path) {
  constexpr std::string_view joint = "/./";  // Between the working folder and the caller's path.
  const std::string& text = path.native();
  const std::size_t at = text.find(joint);
  if (at == std::string::npos || !path.is_absolute()) return path;
  const Path anchor = text.substr(0, std::max<std::size_t>(at, 1));
  const std::size_t rest = text.find_first_not_of('/', at + joint.size());
  const Path named = rest == std::string::npos ? "." : text.substr(rest);
  std::error_code gone;
  return anchor == std::filesystem::current_path(gone) ? named : anchor / named;
}

}  // namespace tfkeep::inline base
