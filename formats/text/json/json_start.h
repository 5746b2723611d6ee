#pragma once

#include <string_view>

namespace tfkeep::formats {

/// Whether text that starts with `head` is JSON, and not CSV. It reads past a byte-order mark and
/// the zeros of UTF-16, and a comment or code fence, so that JSON's reader gets to refuse those.
bool starts_like_json(std::string_view head);

}  // namespace tfkeep::formats
