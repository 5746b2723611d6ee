#include "events/read/event_decoder.h"

#include <tfkeep/cast.h>

namespace tfkeep::events {

using Form = LogValue::Form;
using field::delimited;
using field::fixed32;
using field::fixed64;
using field::key;
using field::varint;

std::int64_t integer_of(std::string_view message, field::Number number) {
  std::int64_t last = 0;
  for (auto reader = reader_of(message); reader.next(number, protozero::pbf_wire_type::varint);) {
    last = reader.get_int64();
  }
  return last;
}

[[gnu::flatten]] EventDecoder::Content EventDecoder::decode_event() {
  return decoding("an event", [&] {
    namespace event = field::event;
    value_.step = 0;
    value_.wall_time = value_.value = 0;
    value_.form = Form::None;
    Content content = Content::Other;
    std::string_view summary;
    const auto set_graph = [&](std::string_view tag, std::string_view plugin,
                               std::string_view bytes) {
      content = Content::Values;
      value_.form = Form::Graph;
      value_.has_number = false;
      value_.tag = tag;
      value_.plugin = plugin;
      value_.content = bytes;
      value_.metadata = value_.message = {};
    };
    for (auto reader = reader_of(value_.event); reader.next();) {
      switch (reader.tag_and_type()) {
        case key(event::wall_time, fixed64):
          value_.wall_time = reader.get_double();
          break;
        case key(event::step, varint):
          value_.step = reader.get_int64();
          break;
        case key(event::summary, delimited):
          content = Content::Values;
          // A message that comes in parts is their sum.
          if (summary.empty()) {
            summary = view_of(reader);
          } else {
            if (summary.data() != joined_summaries_.data()) joined_summaries_ = summary;
            summary = joined_summaries_ += view_of(reader);
          }
          break;
        case key(event::graph_def, delimited):
          set_graph(plugin::graph_tag, plugin::graphs, view_of(reader));
          break;
        case key(event::tagged_run_metadata, delimited): {
          const std::string_view tagged = view_of(reader);
          set_graph(field_of(tagged, field::map_entry::key), plugin::tagged_run_metadata,
                    field_of(tagged, field::map_entry::value));
          break;
        }
        case key(event::session_log, delimited):
          if (integer_of(view_of(reader), field::session_log::status) ==
              field::session_log::status_start) {
            content = Content::Start;
          }
          break;
        case key(event::file_version, delimited):
          content = Content::Version;
          reader.skip();
          break;
        default:
          // Another message, such as an Example, gives these fields other types.
          if (reader.tag() <= event::summary) throw protozero::exception();
          reader.skip();
      }
    }
    values_ = reader_of(summary);
    return content;
  });
}

[[gnu::flatten]] bool EventDecoder::decode_next_value() {
  return decoding("an event", [&] {
    if (!values_.next(field::summary::value, protozero::pbf_wire_type::length_delimited)) {
      return false;
    }
    decode_value(view_of(values_));
    return true;
  });
}

void EventDecoder::decode_value(std::string_view message) {
  namespace value = field::value;
  value_.message = message;
  value_.tag = value_.content = value_.metadata = value_.plugin = {};
  value_.form = Form::None;
  value_.value = 0;
  std::string_view node_name;
  auto reader = reader_of(message);
  const auto set_content = [&](Form form, std::string_view plugin) {
    value_.form = form;
    value_.plugin = plugin;
    value_.content = view_of(reader);
  };
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case key(value::tag, delimited):
        value_.tag = view_of(reader);
        break;
      case key(value::node_name, delimited):
        node_name = view_of(reader);
        break;
      case key(value::metadata, delimited):
        value_.metadata = view_of(reader);
        break;
      case key(value::simple_value, fixed32):
        value_.form = Form::Number;
        value_.plugin = plugin::scalars;
        value_.value = reader.get_float();
        break;
      case key(value::tensor, delimited):
        set_content(Form::Tensor, {});
        break;
      case key(value::image, delimited):
        set_content(Form::Image, plugin::images);
        break;
      case key(value::histogram, delimited):
        set_content(Form::Histogram, plugin::histograms);
        break;
      case key(value::audio, delimited):
        set_content(Form::Audio, plugin::audio);
        break;
      default:
        reader.skip();
    }
  }
  if (value_.tag.empty()) value_.tag = node_name;
  if (value_.plugin.empty()) {
    value_.plugin =
        field_of(field_of(value_.metadata, field::metadata::plugin_data), field::plugin_data::name);
  }
  value_.is_float32 = true;
  value_.has_number = value_.form == Form::Number;
  if (value_.form == Form::Tensor && (value_.plugin.empty() || value_.plugin == plugin::scalars)) {
    decode_number();
  }
}

/// Sets the value of a tensor that holds one real number.
void EventDecoder::decode_number() {
  // How TensorFlow 2 and PyTorch write a float32: dtype (08 01), an empty shape if any (12 00), and
  // then four bytes, raw (22 04) or as a list (2a 04).
  using namespace std::string_view_literals;
  const std::string_view start = value_.content.substr(0, value_.content.size() - sizeof(float));
  if (value_.content.size() > sizeof(float) &&
      (start == "\x08\x01\x12\0\x22\x04"sv || start == "\x08\x01\x12\0\x2a\x04"sv ||
       start == "\x08\x01\x2a\x04"sv)) {
    value_.value = load<float>(start.data() + start.size());
    value_.has_number = true;
    return;
  }
  const auto dtype = dtype_from_number(integer_of(value_.content, field::tensor::dtype));
  if (!dtype || dtype_kind(*dtype) == DTypeKind::Strings ||
      dtype_kind(*dtype) == DTypeKind::Complex) {
    return;
  }
  bool is_single = true;
  for_each_field(field_of(value_.content, field::tensor::shape), field::tensor::shape_axis,
                 [&](auto axis) { is_single &= integer_of(axis, field::tensor::axis_size) == 1; });
  if (!is_single) return;
  value_.value = cast(decode_tensor(value_.content), DType::Float64).values<double>()[0];
  value_.is_float32 = dtype_size(*dtype) < 4 || *dtype == DType::Float32;
  value_.has_number = true;
}

std::optional<HParams> decode_hparams(std::string_view metadata) {
  namespace number = field::hparams;
  std::optional<HParams> hparams;
  const auto add = [&](std::string_view entry) {
    const std::string name(field_of(entry, field::map_entry::key));
    HParam value = "";  // Null, a list or a struct, which the dashboard leaves blank too.
    for (auto reader = reader_of(field_of(entry, field::map_entry::value)); reader.next();) {
      if (reader.tag_and_type() == key(number::number, fixed64)) {
        value = reader.get_double();
      } else if (reader.tag_and_type() == key(number::text, delimited)) {
        value = reader.get_string();
      } else if (reader.tag_and_type() == key(number::flag, varint)) {
        value = reader.get_uint64() != 0;
      } else {
        reader.skip();
      }
    }
    hparams->insert_or_assign(name, value);
  };
  decoding("hyperparameters", [&] {
    const std::string_view plugin_data = field_of(metadata, field::metadata::plugin_data);
    for_each_field(field_of(plugin_data, field::plugin_data::content), number::session_start,
                   [&](std::string_view session) {
                     hparams.emplace();
                     for_each_field(session, number::session_entry, add);
                   });
  });
  return hparams;
}

}  // namespace tfkeep::events
