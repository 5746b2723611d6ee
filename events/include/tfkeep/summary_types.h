#pragma once

// What a SummaryWriter takes besides numbers and tensors.

#include <tfkeep/shape.h>
#include <tfkeep/tensor.h>

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tfkeep {

/// When a value is logged. A whole number converts to it, so calls read `add_scalar("loss", x, 7)`.
struct Moment {
  Moment() = default;
  template <std::integral Integer>
  Moment(Integer at_step) : step(static_cast<std::int64_t>(at_step)) {}
  Moment(std::optional<std::int64_t> at_step, std::optional<double> at_wall_time)
      : step(at_step), wall_time(at_wall_time) {}

  std::optional<std::int64_t> step;  ///< If absent, the thread's default_step().
  std::optional<double> wall_time;   ///< Unix seconds. If absent, now.
};

/// Tells TensorBoard which dashboard shows a tensor.
struct SummaryMetadata {
  /// Only a plugin that TensorBoard does not ship needs a class other than Inferred.
  enum class DataClass { Inferred, Scalar, Tensor, BlobSequence };

  std::string plugin;
  std::string content;  ///< The plugin's own bytes.
  std::string display_name;
  std::string description;  ///< Markdown.
  DataClass data_class = DataClass::Inferred;
};

/// A hyperparameter's value.
struct HParam {
  HParam(bool flag) : value(flag) {}
  HParam(double number) : value(number) {}
  HParam(std::string text) : value(std::move(text)) {}
  HParam(const char* text) : value(std::string(text)) {}
  /// TensorBoard's numbers are doubles, so one beyond 2^53, such as a seed, is kept as text.
  template <std::integral Integer>
  HParam(Integer number) : value(static_cast<double>(number)) {
    if (const double near = std::get<double>(value); near >= 0x1p53 || near <= -0x1p53) {
      value = std::to_string(number);
    }
  }
  bool operator==(const HParam&) const = default;

  std::variant<bool, double, std::string> value;
};
using HParams = std::map<std::string, HParam>;

/// A titled group of charts on the Custom Scalars dashboard.
struct ChartCategory {
  /// A line for each scalar whose tag starts with a match of one of the regular expressions.
  struct Lines {
    std::string title;
    std::vector<std::string> tag_patterns;
  };
  /// One scalar inside a band between two others, each named by its tag.
  struct Band {
    std::string title;
    std::string value, lower, upper;
  };

  std::string title;
  std::vector<std::variant<Lines, Band>> charts;
  bool closed = false;
};

/// Points or triangles. Each tensor is [count, 3], or [batch, count, 3].
struct Mesh {
  Tensor vertices;
  std::optional<Tensor> faces;   ///< Indices of vertices.
  std::optional<Tensor> colors;  ///< RGB from 0 to 255, for each vertex.
  std::string config = "{}";     ///< JSON that sets the camera, lights and material.
};

/// Points for the Projector dashboard.
struct ProjectorPoints {
  Tensor vectors;  ///< [count, dimensions].
  /// Named columns, each with a label for every vector.
  std::vector<std::pair<std::string, std::vector<std::string>>> labels;
  /// An image for every vector, with pixels and layout as for SummaryWriter::add_image().
  std::optional<Tensor> thumbnails;
  std::string thumbnail_layout;
};

/// Named nodes for the Graphs dashboard, which nests them at each "/" in their names.
class Graph {
 public:
  struct Node {
    std::string name;
    std::string op;  ///< Any word, such as "MatMul".
    /// Names of nodes. "name:1" is a node's second output, and "^name" a dependency without data.
    std::vector<std::string> inputs;
    std::optional<Shape> shape;  ///< Of its output, which labels the edges.
    std::map<std::string, std::string> attributes;
  };

  /// Returns the node's name, for use as an input. Nodes may come in any order.
  std::string add(Node node) { return nodes_.emplace_back(std::move(node)).name; }

  /// The bytes of a GraphDef message. Throws InvalidArgument for an empty or repeated name, an
  /// input that names no node, or text that is not UTF-8.
  [[nodiscard]] std::string to_graph_def() const;

 private:
  std::vector<Node> nodes_;
};

}  // namespace tfkeep
