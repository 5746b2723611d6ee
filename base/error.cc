#include <tfkeep/error.h>

#include <fmt/core.h>

#include <utility>

#include "base/paths.h"

namespace tfkeep {
namespace {

std::string compose(const Location& location, const std::string& cause, const std::string& remedy) {
  std::string message;
  if (!location.path.empty()) message += as_named(location.path).string() + ": ";
  if (location.offset) message += fmt::format("byte {}: ", *location.offset);
  message += cause;
  if (!remedy.empty()) message += "; " + remedy;
  return message;
}

}  // namespace

Error::Error(ErrorCode code, std::string cause, std::string remedy)
    : Error(code, Location{}, std::move(cause), std::move(remedy)) {}

Error::Error(ErrorCode code, Location location, std::string cause, std::string remedy)
    : std::runtime_error(compose(location, cause, remedy)),
      code_(code),
      location_(std::move(location)),
      cause_(std::move(cause)),
      remedy_(std::move(remedy)) {
  location_.path = as_named(location_.path);
}

std::string Error::finding() const { return compose(location_, cause_, {}); }

Error Error::at(Location location) const { return {code_, std::move(location), cause_, remedy_}; }

}  // namespace tfkeep
