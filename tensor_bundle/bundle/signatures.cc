#include <tfkeep/signatures.h>

#include <fmt/core.h>
#include <tfkeep/dtype.h>

#include <map>
#include <protozero/pbf_reader.hpp>

#include "base/text.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
namespace {

using protozero::pbf_reader;

constexpr std::uint32_t number_field(std::uint32_t number) { return number << 3; }
constexpr std::uint32_t bytes_field(std::uint32_t number) { return number << 3 | 2; }

// The fields of TensorFlow's messages, with their wire types.
constexpr auto model_version_field = number_field(1), model_graph_field = bytes_field(2);
constexpr auto graph_info_field = bytes_field(1), graph_signature_field = bytes_field(5);
constexpr auto graph_saver_field = bytes_field(3);
constexpr auto info_tag_field = bytes_field(4);
constexpr auto map_key_field = bytes_field(1), map_value_field = bytes_field(2);
constexpr auto inputs_field = bytes_field(1), outputs_field = bytes_field(2);
constexpr auto method_field = bytes_field(3);
constexpr auto dense_field = bytes_field(1), dtype_field = number_field(2);
constexpr auto shape_field = bytes_field(3);
constexpr auto sparse_field = bytes_field(4), composite_field = bytes_field(5);
constexpr auto axis_field = bytes_field(2), unknown_rank_field = number_field(3);
constexpr auto axis_size_field = number_field(1);

std::string argument_dtype(std::int32_t number) {
  constexpr std::int32_t resource = 20;
  constexpr std::int32_t reference_offset = 100;  // A TensorFlow 1 variable, rather than its value.
  if (number == 0) return "";
  if (number == resource) return "resource";
  if (const auto dtype = dtype_from_number(number)) return std::string(dtype_name(*dtype));
  if (const auto dtype = dtype_from_number(std::int64_t{number} - reference_offset))
    return fmt::format("{}_ref", dtype_name(*dtype));
  return fmt::format("number {}", number);
}

std::optional<std::vector<std::int64_t>> argument_shape(pbf_reader message) {
  std::vector<std::int64_t> sizes;
  bool is_rank_unknown = false;
  while (message.next()) {
    if (message.tag_and_type() == unknown_rank_field) {
      is_rank_unknown = message.get_uint64() != 0;
    } else if (message.tag_and_type() == axis_field) {
      std::int64_t& size = sizes.emplace_back();
      for (pbf_reader axis = message.get_message(); axis.next();)
        axis.tag_and_type() == axis_size_field ? void(size = axis.get_int64()) : axis.skip();
    } else {
      message.skip();
    }
  }
  return is_rank_unknown ? std::nullopt : std::optional(std::move(sizes));
}

Signature::Argument argument_in(pbf_reader message) {
  Signature::Argument argument{.shape = std::vector<std::int64_t>()};
  while (message.next()) {
    switch (message.tag_and_type()) {
      case dense_field:
        argument.tensor = message.get_string();
        break;
      case dtype_field:
        argument.dtype = argument_dtype(message.get_int32());
        break;
      case shape_field:
        argument.shape = argument_shape(message.get_message());
        break;
      case sparse_field:
      case composite_field:
        argument.layout = message.tag_and_type() == sparse_field ? "sparse" : "composite";
        [[fallthrough]];
      default:
        message.skip();
    }
  }
  if (argument.dtype.empty()) argument.shape.reset();
  return argument;
}

/// A protobuf map, in which the last entry with a key wins.
template <class Value>
class NamedValues {
 public:
  void add(pbf_reader entry, Value (&parse)(pbf_reader)) {
    std::string key;
    pbf_reader value;
    while (entry.next()) {
      if (entry.tag_and_type() == map_key_field) {
        key = entry.get_string();
      } else if (entry.tag_and_type() == map_value_field) {
        value = entry.get_message();
      } else {
        entry.skip();
      }
    }
    (values_[key] = parse(value)).name = key;
  }

  std::vector<Value> take() {
    std::vector<Value> all;
    all.reserve(values_.size());
    while (!values_.empty()) all.push_back(std::move(values_.extract(values_.begin()).mapped()));
    return all;
  }

 private:
  std::map<std::string, Value> values_;
};

Signature signature_in(pbf_reader message) {
  Signature signature;
  NamedValues<Signature::Argument> inputs;
  NamedValues<Signature::Argument> outputs;
  while (message.next()) {
    if (message.tag_and_type() == inputs_field) {
      inputs.add(message.get_message(), argument_in);
    } else if (message.tag_and_type() == outputs_field) {
      outputs.add(message.get_message(), argument_in);
    } else if (message.tag_and_type() == method_field) {
      signature.method = message.get_string();
    } else {
      message.skip();
    }
  }
  signature.inputs = inputs.take();
  signature.outputs = outputs.take();
  return signature;
}

/// Steps over the outer messages in the file itself, since a graph's nodes can take 2 GB.
class ProgramReader {
 public:
  explicit ProgramReader(const Path& path)
      : file_(storage::open_file(path)), size_(file_->size().value_or(0)) {}

  std::vector<TaggedGraph> graphs() {
    std::vector<TaggedGraph> all;
    try {
      for_each_field({0, size_}, [&](std::uint64_t field, Extent value) {
        if (field == model_graph_field) {
          all.push_back(graph_at(value));
        } else if (field != model_version_field) {
          fail(ErrorCode::Corrupt);
        }
      });
    } catch (const protozero::exception&) {
      fail(ErrorCode::Corrupt);
    }
    if (all.empty()) fail(ErrorCode::Truncated);
    return all;
  }

 private:
  struct Extent {
    std::uint64_t begin;
    std::uint64_t end;
  };

  [[noreturn]] void fail(ErrorCode code) const {
    throw tensor_bundle::broken_program(code, file_->path(),
                                        code == ErrorCode::Truncated ? size_ : field_offset_);
  }

  std::string bytes_at(Extent extent) const {
    std::string bytes(extent.end - extent.begin, '\0');
    file_->read_exactly(extent.begin, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  /// Every field of the outer messages is a number or has a length.
  template <class Take>
  void for_each_field(Extent message, Take take) {
    constexpr std::uint64_t longest_head = std::uint64_t{2} * protozero::max_varint_length;
    for (std::uint64_t at = message.begin; at < message.end;) {
      field_offset_ = at;
      const std::string head = bytes_at({at, std::min(message.end, at + longest_head)});
      const char* next = head.data();
      const std::uint64_t field = protozero::decode_varint(&next, head.data() + head.size());
      const std::uint64_t number = protozero::decode_varint(&next, head.data() + head.size());
      const auto kind = static_cast<std::uint32_t>(field % number_field(1));
      if (kind != number_field(0) && kind != bytes_field(0)) fail(ErrorCode::Corrupt);
      const std::uint64_t length = kind == bytes_field(0) ? number : 0;
      at += static_cast<std::uint64_t>(next - head.data());
      if (length > message.end - at)
        fail(message.begin == 0 ? ErrorCode::Truncated : ErrorCode::Corrupt);
      take(field, Extent{at, at + length});
      at += length;
    }
  }

  /// Counts what is kept in memory against the limit. Even an empty value takes some room.
  void keep(std::uint64_t bytes) {
    constexpr std::uint64_t limit = std::uint64_t{4} << 20;
    constexpr std::uint64_t least = 16;
    kept_ += std::max(bytes, least);
    if (kept_ <= limit) return;
    throw Error(ErrorCode::Unsupported, Location{file_->path(), field_offset_},
                "the SavedModel's signatures pass the limit of " + byte_size(limit),
                "list them with saved_model_cli");
  }

  std::string kept_bytes_at(Extent extent) {
    keep(extent.end - extent.begin);
    return bytes_at(extent);
  }

  TaggedGraph graph_at(Extent message) {
    keep(0);
    TaggedGraph graph;
    NamedValues<Signature> signatures;
    for_each_field(message, [&](std::uint64_t field, Extent value) {
      if (field == graph_signature_field) {
        const std::string entry = kept_bytes_at(value);
        signatures.add(pbf_reader(entry), signature_in);
      } else if (field == graph_saver_field) {
        graph.restores_variables = true;
      } else if (field == graph_info_field) {
        for_each_field(value, [&](std::uint64_t info_field, Extent tag) {
          if (info_field == info_tag_field) graph.tags.push_back(kept_bytes_at(tag));
        });
      }
    });
    graph.signatures = signatures.take();
    std::erase_if(graph.signatures, [](const Signature& signature) {
      return signature.name == "__saved_model_init_op" ||
             signature.name == "__saved_model_train_op";
    });
    return graph;
  }

  std::shared_ptr<const File> file_;
  std::uint64_t size_;
  std::uint64_t field_offset_ = 0;
  std::uint64_t kept_ = 0;
};

}  // namespace

std::vector<TaggedGraph> read_signatures(const Path& path) {
  const Path program = tensor_bundle::program_of(path);
  if (program.extension() == ".pbtxt") {
    throw Error(ErrorCode::Unsupported, Location{program},
                "signatures are not read from a SavedModel in text",
                "list them with saved_model_cli");
  }
  return ProgramReader(program).graphs();
}

}  // namespace tfkeep
