#include "checkpoints/inspect/element_text.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <charconv>
#include <cmath>

#include "base/text.h"
#include "formats/text/json/json_writer.h"
#include "kernels/cast/blocks.h"

namespace tfkeep::checkpoints {
namespace {

constexpr std::size_t longest_shown_string = 200;

/// The float with the fewest digits that `dtype` rounds to the same value.
float simplest_equal(float value, DType dtype) {
  for (int digits = 0; digits < 5 && std::isfinite(value); ++digits) {
    char text[32];
    float simpler = 0;
    std::from_chars(
        text, std::to_chars(text, std::end(text), value, std::chars_format::scientific, digits).ptr,
        simpler);
    std::byte stored[2];
    float again = 0;
    kernels::store_numbers(&simpler, 1, dtype, stored);
    kernels::load_numbers(dtype, stored, 1, &again);
    if (again == value && (simpler == value || value != std::trunc(value))) return simpler;
  }
  return value;
}

template <class Value>
std::string as_json(const Value& value) {
  std::string text;
  formats::JsonWriter(text).value(value);
  return text;
}

template <class Float>
std::string float_text(Float value, bool json) {
  if (json) return as_json(value);
  std::string text = fmt::format("{}", std::isnan(value) ? std::abs(value) : value);
  return text.find_first_of(".en") == std::string::npos ? text + "." : text;
}

template <class Float>
void add_floats(std::vector<std::string>& texts, const Tensor& tensor, bool json) {
  const std::size_t parts = kernels::parts_of(tensor.dtype());
  std::vector<Float> numbers(tensor.element_count() * parts);
  kernels::load_numbers(tensor.dtype(), tensor.bytes().data(), numbers.size(), numbers.data());
  for (std::size_t at = 0; at < numbers.size(); at += parts) {
    // JSON's readers do not know the dtype, so they get the exact value.
    if (dtype_size(tensor.dtype()) <= 2 && !json)
      numbers[at] = simplest_equal(static_cast<float>(numbers[at]), tensor.dtype());
    std::string text = float_text(numbers[at], json);
    if (parts == 2) {
      const std::string imaginary = float_text(numbers[at + 1], json);
      text = json ? fmt::format("[{},{}]", text, imaginary)
                  : fmt::format("{}{}{}j", text, imaginary.starts_with('-') ? "" : "+", imaginary);
    }
    texts.push_back(std::move(text));
  }
}

template <class Integer>
void add_integers(std::vector<std::string>& texts, const Tensor& tensor) {
  const Tensor wide = cast(tensor, dtype_of<Integer>());
  for (const Integer value : wide.values<Integer>()) texts.push_back(std::to_string(value));
}

std::string string_text(std::string_view value, const PrintOptions& options) {
  if (options.notation == PrintOptions::Notation::Json) {
    std::string text;
    formats::JsonWriter(text).bytes(value);
    return text;
  }
  if (options.threshold == 0 || value.size() <= longest_shown_string) return quote(value);
  return fmt::format("{}... ({})", quote(value.substr(0, longest_shown_string)),
                     counted(value.size(), "byte"));
}

}  // namespace

std::vector<std::string> element_texts(const Tensor& tensor, const PrintOptions& options) {
  const bool json = options.notation == PrintOptions::Notation::Json;
  std::vector<std::string> texts;
  texts.reserve(tensor.element_count());
  switch (dtype_kind(tensor.dtype())) {
    case DTypeKind::Strings:
      for (const std::string& value : tensor.strings())
        texts.push_back(string_text(value, options));
      break;
    case DTypeKind::Bool:
      for (const std::byte value : tensor.bytes()) {
        const bool set = value != std::byte{0};
        texts.push_back(json ? as_json(set) : set ? "True" : "False");
      }
      break;
    case DTypeKind::Signed:
      add_integers<std::int64_t>(texts, tensor);
      break;
    case DTypeKind::Unsigned:
      add_integers<std::uint64_t>(texts, tensor);
      break;
    default:
      const bool as_float =
          kernels::fits_float(tensor.dtype()) && !(json && dtype_size(tensor.dtype()) <= 2);
      (as_float ? add_floats<float> : add_floats<double>)(texts, tensor, json);
  }
  return texts;
}

}  // namespace tfkeep::checkpoints
