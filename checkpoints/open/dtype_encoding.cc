#include "checkpoints/open/dtype_encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/text.h"
#include "checkpoints/edit/derived_source.h"
#include "formats/arrays/metadata_json.h"

namespace tfkeep::checkpoints {
namespace {

constexpr std::string_view key_prefix = "tfkeep:";

/// A dtype that every format has, and that holds each value of `dtype`.
std::optional<DType> wider_dtype_for(DType dtype) {
  const std::size_t size = dtype_size(dtype);
  switch (dtype_kind(dtype)) {
    case DTypeKind::Float:
      return DType::Float32;
    case DTypeKind::Signed:
      return size == 1 ? DType::Int8 : size == 2 ? DType::Int16 : DType::Int32;
    case DTypeKind::Unsigned:
      return size == 1 ? DType::UInt8 : DType::UInt16;
    default:
      return std::nullopt;
  }
}

std::string spell_strings(const Tensor& tensor) {
  std::string text = fmt::format("{};", dtype_name(tensor.dtype()));
  for (const std::int64_t size : tensor.shape().sizes()) text += fmt::format("{},", size);
  text += ';';
  for (const std::string& element : tensor.strings()) {
    for (const unsigned char byte : element)
      text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    text += ',';
  }
  return text;
}

[[noreturn]] void malformed() { throw Error(ErrorCode::Corrupt, "it is malformed"); }

std::string_view take_until(std::string_view& text, char end) {
  const std::size_t size = text.find(end);
  if (size == std::string_view::npos) malformed();
  return std::exchange(text, text.substr(size + 1)).substr(0, size);
}

std::int64_t parse_number(std::string_view digits, int base) {
  std::int64_t number = 0;
  const auto [end, fault] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (fault != std::errc{} || end != digits.data() + digits.size()) malformed();
  return number;
}

Tensor parse_strings(std::string_view text) {
  const DType dtype = as_dtype(take_until(text, ';'));
  std::vector<std::int64_t> sizes;
  for (std::string_view rest = take_until(text, ';'); !rest.empty();)
    sizes.push_back(parse_number(take_until(rest, ','), 10));
  std::vector<std::string> elements;
  while (!text.empty()) {
    const std::string_view hex = take_until(text, ',');
    std::string& element = elements.emplace_back();
    for (std::size_t at = 0; at < hex.size(); at += 2)
      element += static_cast<char>(parse_number(hex.substr(at, 2), 16));
  }
  return Tensor::of_strings(std::move(elements), Shape(std::move(sizes)), dtype);
}

}  // namespace

std::shared_ptr<const TensorSource> encode_missing_dtypes(
    const std::shared_ptr<const TensorSource>& source,
    const std::function<bool(const TensorInfo&)>& holds, std::vector<std::string>& notes) {
  Metadata metadata = source->origin().metadata;
  std::vector<DerivedTensor> tensors;
  std::map<DType, std::size_t> carried;
  for (const TensorInfo& tensor : source->tensors()) {
    formats::require_text_name(tensor, source->origin().path);
    if (holds(tensor)) {
      tensors.push_back(DerivedTensor::copy_of(tensor));
      continue;
    }
    ++carried[tensor.dtype];
    std::string& entry = metadata[std::string(key_prefix) + tensor.name];
    if (dtype_size(tensor.dtype) == 0) {
      entry = spell_strings(source->read(tensor.name));
    } else if (const auto wider = wider_dtype_for(tensor.dtype)) {
      entry = dtype_name(tensor.dtype);
      tensors.emplace_back(DerivedTensor::copy_of(tensor)).cast_to(*wider);
    } else {
      throw Error(ErrorCode::Unsupported, Location{source->origin().path},
                  fmt::format("tensor {} is {}, which the output's format cannot hold",
                              quote(tensor.name), dtype_name(tensor.dtype)),
                  "leave it out (--exclude), or write a bundle or an .npz file");
    }
  }
  for (const auto& [dtype, count] : carried) {
    const auto wider = wider_dtype_for(dtype);
    notes.push_back(fmt::format(
        "the format has no {} dtype: stored {} {}, from which tfkeep restores the original",
        dtype_name(dtype), counted(count, "tensor"),
        wider ? fmt::format("as {}", dtype_name(*wider)) : "in its metadata"));
  }
  return derive(source, std::move(tensors), std::move(metadata));
}

std::shared_ptr<const TensorSource> decode_missing_dtypes(
    std::shared_ptr<const TensorSource> source) {
  Metadata metadata = source->origin().metadata;
  if (std::erase_if(metadata,
                    [](const auto& entry) { return entry.first.starts_with(key_prefix); }) == 0)
    return source;

  std::vector<DerivedTensor> tensors;
  for (const TensorInfo& tensor : source->tensors())
    tensors.push_back(DerivedTensor::copy_of(tensor));
  for (const auto& [key, entry] : source->origin().metadata) {
    if (!key.starts_with(key_prefix)) continue;
    const std::string name = key.substr(key_prefix.size());
    const TensorInfo* stored = source->find(name);
    try {
      if (entry.find(';') != std::string::npos) {
        if (stored == nullptr)
          tensors.push_back(DerivedTensor::of_constant(name, parse_strings(entry)));
        continue;
      }
      // Another program may have removed or retyped the tensor, and kept the metadata.
      const DType dtype = as_dtype(entry);
      if (stored == nullptr || wider_dtype_for(dtype) != stored->dtype) continue;
      DerivedTensor& tensor = tensors[static_cast<std::size_t>(stored - source->tensors().data())];
      tensor.cast_to(dtype);
      tensor.exact = true;
    } catch (const Error& fault) {
      throw Error(ErrorCode::Corrupt, Location{source->origin().path},
                  fmt::format("the metadata {} cannot be read: {}", quote(key), fault.cause()),
                  "copy the file again");
    }
  }
  return derive(std::move(source), std::move(tensors), std::move(metadata));
}

}  // namespace tfkeep::checkpoints
