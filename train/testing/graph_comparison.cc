#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <tfkeep/error.h>
#include <tfkeep/graph.pb.h>
#include <tfkeep/testing.h>

#include <cmath>
#include <map>

#include "base/bytes.h"
#include "base/require.h"
#include "base/text.h"
#include "events/read/event_decoder.h"

namespace tfkeep {
namespace {

using Graph = proto::Graph;

/// A saver's "_temp_<32 letters and digits>/part" is new in every graph.
bool is_savers_suffix(std::string_view text) {
  constexpr std::string_view start = "_temp_";
  const std::size_t end = start.size() + 32;
  return text.starts_with(start) &&
         text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz", start.size()) == end &&
         text.substr(end).starts_with("/part");
}

std::string by_value(const std::string& stored) {
  Tensor tensor;
  try {
    tensor = events::decode_tensor(stored, /*pads=*/true);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
    return stored;  // A variant, or one value that fills a vast shape.
  }
  std::string text = fmt::format("{} {} ", dtype_name(tensor.dtype()), tensor.shape().to_string());
  if (!tensor.holds_strings()) return text.append(text_of(tensor.bytes()));
  if (tensor.element_count() == 1 && is_savers_suffix(tensor.strings()[0])) return text;
  for (const std::string& element : tensor.strings()) text += quote(element);
  return text;
}

/// Makes attributes that mean the same serialize the same.
void normalize(Graph::Attribute& attribute) {
  const auto normalize_function = [](Graph::Function& function) {
    for (auto& [name, inner] : *function.mutable_attributes()) normalize(inner);
  };
  if (attribute.value_case() == Graph::Attribute::kTensor)
    attribute.set_tensor(by_value(attribute.tensor()));
  if (std::isnan(attribute.number())) attribute.set_number(NAN);
  if (attribute.has_function()) normalize_function(*attribute.mutable_function());
  if (!attribute.has_list()) return;
  for (std::string& tensor : *attribute.mutable_list()->mutable_tensors())
    tensor = by_value(tensor);
  for (Graph::Function& function : *attribute.mutable_list()->mutable_functions())
    normalize_function(function);
}

std::string canonical(Graph::Attribute attribute) {
  normalize(attribute);
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream target(&bytes);
    google::protobuf::io::CodedOutputStream stream(&target);
    stream.SetSerializationDeterministic(true);
    attribute.SerializeToCodedStream(&stream);
  }
  return bytes;
}

/// What matters about a node, by the name that a message would give it.
using Aspects = std::map<std::string, std::string>;

Aspects aspects_of(const Graph::Node& node) {
  Aspects aspects{{"op", node.op()}, {"device", node.device()}};
  int position = 0;
  for (const std::string& input : node.inputs()) {
    if (input.starts_with('^')) {
      aspects.try_emplace("control input " + quote(input.substr(1)));
    } else {
      aspects[fmt::format("input {}", position++)] =
          input.ends_with(":0") ? input.substr(0, input.size() - 2) : input;
    }
  }
  for (const auto& [name, attribute] : node.attributes()) {
    const bool random = node.op() == "HashTableV2" && name == "shared_name" &&
                        attribute.text().starts_with("hash_table_");
    if (!name.starts_with('_') && !random)
      aspects["attribute " + quote(name)] = canonical(attribute);
  }
  return aspects;
}

std::map<std::string, Aspects> nodes_of(std::string_view bytes, const char* which) {
  Graph graph;
  if (!graph.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw Error(ErrorCode::Corrupt,
                fmt::format("the {} graph is not a serialized GraphDef", which));
  }
  std::map<std::string, Aspects> nodes;
  for (const Graph::Node& node : graph.nodes()) {
    if (!nodes.emplace("node " + quote(node.name()), aspects_of(node)).second) {
      throw Error(ErrorCode::Corrupt,
                  fmt::format("the {} graph has two nodes named {}", which, quote(node.name())));
    }
  }
  return nodes;
}

template <class Map>
void require_same_keys(const Map& expected, const Map& actual, const std::string& holder) {
  for (const auto& [key, value] : expected) {
    if (!actual.contains(key)) refuse(fmt::format("{} lacks the expected {}", holder, key));
  }
  for (const auto& [key, value] : actual) {
    if (!expected.contains(key)) refuse(fmt::format("{} has the unexpected {}", holder, key));
  }
}

}  // namespace

void assert_equal_graph_def(std::string_view expected, std::string_view actual) {
  const auto expected_nodes = nodes_of(expected, "expected");
  const auto actual_nodes = nodes_of(actual, "actual");
  require_same_keys(expected_nodes, actual_nodes, "the graph");
  for (const auto& [node, wanted] : expected_nodes) {
    const Aspects& found = actual_nodes.at(node);
    require_same_keys(wanted, found, node);
    for (const auto& [aspect, value] : wanted) {
      if (found.at(aspect) == value) continue;
      refuse(aspect.starts_with("attribute")
                 ? fmt::format("{} has another value for its {}", node, aspect)
                 : fmt::format("{} has the {} {}, not {}", node, aspect, quote(found.at(aspect)),
                               quote(value)));
    }
  }
}

}  // namespace tfkeep
