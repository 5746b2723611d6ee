#include "events/write/event_encoder.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <protozero/pbf_writer.hpp>

#include "base/text.h"

namespace tfkeep::events {
namespace {

using protozero::pbf_writer;

/// Protocol Buffers parse no message of 2 GiB, and TensorBoard reads nothing after one.
void check_size(std::size_t size) {
  if (size >= (std::size_t{1} << 31) - 64) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("a summary of {} is past the format's limit of 2 GiB", byte_size(size)),
                "log it in parts");
  }
}

void add_tensor(pbf_writer& value, const Tensor& tensor) {
  if (tensor.dtype() == DType::Variant) {
    throw Error(ErrorCode::InvalidArgument, "a variant tensor cannot be logged");
  }
  pbf_writer message(value, field::value::tensor);
  message.add_enum(field::tensor::dtype, static_cast<int>(tensor.dtype()));
  message.add_message(field::tensor::shape, encode_shape(tensor.shape()));
  if (tensor.holds_strings()) {
    std::size_t size = 0;
    for (const std::string& element : tensor.strings()) {
      check_size(size += element.size());
      message.add_bytes(field::tensor::strings, element);
    }
  } else if (const std::string_view bytes = text_of(tensor.bytes()); !bytes.empty()) {
    check_size(bytes.size());
    message.add_bytes(field::tensor::content, bytes.data(), bytes.size());
  }
}

void add_text(pbf_writer& message, field::Number number, std::string_view text,
              std::string_view what) {
  checked_utf8(text, what);
  if (!text.empty()) message.add_string(number, text.data(), text.size());
}

void add_metadata(pbf_writer& value, const SummaryMetadata& metadata) {
  pbf_writer message(value, field::value::metadata);
  {
    pbf_writer plugin(message, field::metadata::plugin_data);
    add_text(plugin, field::plugin_data::name, metadata.plugin, "the plugin's name");
    if (!metadata.content.empty()) plugin.add_bytes(field::plugin_data::content, metadata.content);
  }
  add_text(message, field::metadata::display_name, metadata.display_name, "the display name");
  add_text(message, field::metadata::description, metadata.description, "the description");
  if (metadata.data_class != SummaryMetadata::DataClass::Inferred) {
    message.add_enum(field::metadata::data_class, static_cast<int>(metadata.data_class));
  }
}

}  // namespace

std::string_view checked_utf8(std::string_view text, std::string_view what) {
  if (is_utf8(text)) return text;
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("{} {} is not UTF-8, which TensorBoard cannot read", what,
                          quote(text.substr(0, 80))));
}

std::string encode_event(std::int64_t step, double wall_time, field::Number number,
                         std::string_view content) {
  check_size(content.size());
  std::string bytes;
  bytes.reserve(content.size() + 32);
  pbf_writer event(bytes);
  event.add_double(field::event::wall_time, wall_time);
  if (step != 0) event.add_int64(field::event::step, step);
  event.add_bytes(number, content.data(), content.size());
  return bytes;
}

std::string encode_version_event(double wall_time) {
  return encode_event(0, wall_time, field::event::file_version, "brain.Event:2");
}

std::string encode_tensor_summary(std::string_view tag, const Tensor& tensor,
                                  const SummaryMetadata& metadata) {
  std::string bytes;
  pbf_writer summary(bytes);
  {
    pbf_writer value(summary, field::summary::value);
    add_text(value, field::value::tag, tag, "the tag");
    add_tensor(value, tensor);
    add_metadata(value, metadata);
  }
  return bytes;
}

std::string encode_shape(const Shape& shape) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const std::int64_t size : shape.sizes()) {
    pbf_writer(message, field::tensor::shape_axis).add_int64(field::tensor::axis_size, size);
  }
  return bytes;
}

}  // namespace tfkeep::events
