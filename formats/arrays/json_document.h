#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "formats/arrays/file_piece.h"
#include "formats/arrays/metadata_json.h"

namespace tfkeep::formats {

/// `text` lies at `offset` in `path`. Throws Corrupt, or Unsupported if it nests too deeply.
inline nlohmann::json parse_json_object(std::string_view text, const Path& path,
                                        std::uint64_t offset) {
  if (nests_too_deeply(text)) {
    throw Error(
        ErrorCode::Unsupported, Location{path, offset},
        fmt::format("the JSON nests deeper than the limit of {} levels", deepest_json_document));
  }
  try {
    nlohmann::json parsed = nlohmann::json::parse(text);
    if (!parsed.is_object()) throw_damaged(path, offset, "the JSON is not an object");
    return parsed;
  } catch (const nlohmann::json::parse_error& error) {
    throw_damaged(path, offset + error.byte - 1, "the JSON cannot be parsed");
  } catch (const nlohmann::json::out_of_range&) {
    throw_damaged(path, offset, "a number in the JSON is too large");
  }
}

}  // namespace tfkeep::formats
