#pragma once

// Just enough of protobuf's text format to find and change the strings in a projector's
// configuration, since programs that log do not link Protocol Buffers.

#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::events {

struct TextField {
  std::string_view name;
  std::string value;         ///< Empty for a message or a number.
  std::string_view literal;  ///< The value as it is written, with its quotes.
};

/// The fields of `text` at any depth, in order. The views point into it.
std::vector<TextField> text_fields(std::string_view text);

std::string text_literal(std::string_view value);

}  // namespace tfkeep::events
