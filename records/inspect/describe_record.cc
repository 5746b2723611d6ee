#include <fmt/core.h>
#include <tfkeep/inspect_records.h>

#include <algorithm>

#include "base/text.h"
#include "formats/image/image.h"
#include "records/example/decoder.h"
#include "records/example/feature_json.h"

namespace tfkeep {
using namespace records;

namespace {

constexpr std::size_t shown_values = 8;
constexpr std::size_t shown_steps = 4;
constexpr std::size_t shown_text = 80;
constexpr std::size_t shown_binary = 16;
constexpr std::size_t shown_fields = 20;
constexpr int deepest_tree = 16;

/// One record as a batch with its columns in order; nullopt if it is not exactly an Example.
std::optional<Batch> as_example(Bytes payload) {
  try {
    BatchDecoder decoder;
    decoder.refuse_unknown_fields();
    Batch batch = std::move(decoder.decode({&payload, 1}));
    std::erase_if(batch.columns, [](const Column& column) { return !column.rows.has(0); });
    std::ranges::sort(batch.columns, {}, [](const Column& column) {
      return std::tie(column.is_feature_list, column.name);
    });
    return batch;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_plain_text(std::string_view bytes) {
  return is_utf8(bytes) && std::ranges::none_of(bytes, [](char byte) {
           return static_cast<std::uint8_t>(byte) < ' ' && byte != '\t' && byte != '\n' &&
                  byte != '\r';
         });
}

/// Nullopt for text too, unless it starts with a line feed, which is how field 1 starts.
std::optional<std::vector<WireField>> as_message(std::string_view bytes) {
  if (is_plain_text(bytes) && !bytes.starts_with('\n')) return std::nullopt;
  try {
    std::vector<WireField> fields;
    WireReader reader(bytes);
    for (WireField field; reader.next(field);) fields.push_back(field);
    return fields;
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Describer {
 public:
  explicit Describer(bool whole) : whole_(whole) {}

  std::string example(const Batch& batch) {
    std::size_t width = 0;
    for (const Column& column : batch.columns)
      width = std::max(width, std::min<std::size_t>(printable(column.name).size(), 40));
    for (const Column& column : batch.columns) {
      out_ += fmt::format("  {:{}}  {:5}  ", printable(column.name), width, kind_name(column.kind));
      if (!column.is_feature_list) {
        list(column, 0);
        continue;
      }
      const std::size_t steps = column.steps.size();
      out_ += counted(steps, "step") + "\n";
      for (std::size_t step = 0; step < shown(steps, shown_steps); ++step) {
        out_ += fmt::format("  {:{}}  {:>5}  ", "", width, step);
        list(column, step);
      }
      if (shown(steps, shown_steps) < steps)
        out_ += fmt::format("  {:{}}  {:>5}\n", "", width, "...");
    }
    return batch.columns.empty() ? "  (no features)\n" : std::move(out_);
  }

  std::string other(std::string_view payload) {
    const auto fields = as_message(payload);
    if (!fields) return "  " + bytes(payload) + "\n";
    message(*fields, 1);
    return std::move(out_);
  }

 private:
  [[nodiscard]] std::size_t shown(std::size_t count, std::size_t most) const {
    return whole_ ? count : std::min(count, most);
  }

  [[nodiscard]] std::string bytes(std::string_view data) const {
    if (const auto format = formats::image_format(bytes_of(data))) {
      try {
        const formats::ImageInfo image = formats::read_image_header(bytes_of(data));
        return fmt::format("<{} image, {}x{}, {}, {}>", *format, image.width, image.height,
                           counted(image.channels, "channel"), byte_size(data.size()));
      } catch (const Error&) {
        return fmt::format("<damaged {} image, {}>", *format, byte_size(data.size()));
      }
    }
    std::string_view start =
        data.substr(0, shown(data.size(), is_plain_text(data) ? shown_text : shown_binary));
    if (start.size() == data.size()) return quote(data);
    if (is_plain_text(data)) start = start.substr(0, utf8_prefix_size(start));
    return fmt::format("{}... ({})", quote(start), byte_size(data.size()));
  }

  void list(const Column& column, std::size_t index) {
    const std::size_t first = column.value_lists().start(index);
    const std::size_t count = column.value_lists().length(index);
    if (count != 1) out_ += '[';
    for (std::size_t at = first; at < first + shown(count, shown_values); ++at) {
      if (at != first) out_ += ", ";
      if (column.kind == FeatureKind::Bytes) out_ += bytes(column.bytes(at));
      if (column.kind == FeatureKind::Int64) out_ += std::to_string(column.int64s[at]);
      if (column.kind == FeatureKind::Float) out_ += fmt::format("{}", column.floats[at]);
    }
    if (shown(count, shown_values) < count) {
      out_ += fmt::format(", ...] ({})\n", counted(count, "value"));
    } else {
      out_ += count != 1 ? "]\n" : "\n";
    }
  }

  void message(const std::vector<WireField>& fields, int depth) {
    const std::string indent(static_cast<std::size_t>(depth) * 2, ' ');
    const std::size_t count = shown(fields.size(), shown_fields);
    for (const WireField& field : std::span(fields).first(count)) {
      out_ += fmt::format("{}{}", indent, field.number);
      if (field.type == WireType::Varint) {
        out_ += fmt::format(": {}\n", static_cast<std::int64_t>(field.value));
      } else if (field.type == WireType::Fixed32) {
        out_ += fmt::format(": {:#010x} (as a float, {})\n", field.value,
                            std::bit_cast<float>(static_cast<std::uint32_t>(field.value)));
      } else if (field.type == WireType::Fixed64) {
        out_ += fmt::format(": {:#018x} (as a double, {})\n", field.value,
                            std::bit_cast<double>(field.value));
      } else if (const auto inner = depth < deepest_tree ? as_message(field.body) : std::nullopt) {
        out_ += " {\n";
        message(*inner, depth + 1);
        out_ += indent + "}\n";
      } else {
        out_ += ": " + bytes(field.body) + "\n";
      }
    }
    if (count < fields.size())
      out_ += fmt::format("{}... ({})\n", indent, counted(fields.size(), "field"));
  }

  bool whole_;
  std::string out_;
};

}  // namespace

std::string describe_record(Bytes payload, bool whole) {
  const std::optional<Batch> example = as_example(payload);
  return example ? Describer(whole).example(*example) : Describer(whole).other(text_of(payload));
}

std::string record_json(Bytes payload) {
  std::string out;
  formats::JsonWriter json(out);
  json.begin_object();
  if (const std::optional<Batch> example = as_example(payload)) {
    json.key("features").begin_object();
    bool in_lists = false;
    for (const Column& column : example->columns) {
      if (column.is_feature_list && !std::exchange(in_lists, true))
        json.end_object().key("feature_lists").begin_object();
      write_feature_json(json.key(column.name), column, 0, JsonForm::Tagged);
    }
    json.end_object();
  } else {
    json.key("payload").bytes(text_of(payload));
  }
  json.end_object();
  return out;
}

}  // namespace tfkeep
