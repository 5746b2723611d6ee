#pragma once

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tfkeep::train {

/// Parses JSON that a person may have written, so comments pass. Throws InvalidArgument, saying
/// where in `subject` the fault is.
template <class Json>
Json parse_document(std::string_view text, std::string_view subject) {
  try {
    return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} is not a JSON object ({})", subject,
                            printable(reason.substr(reason.find("] ") + 2))),
                "mend it, and save it as UTF-8");
  }
}

}  // namespace tfkeep::train
