#pragma once

// The field numbers and names of TensorBoard's messages that both the writer and the reader need.

#include <cstdint>
#include <string_view>

namespace tfkeep::events::field {

using Number = std::uint32_t;

namespace event {
inline constexpr Number wall_time = 1, step = 2, file_version = 3, graph_def = 4, summary = 5,
                        session_log = 7, tagged_run_metadata = 8;
}
namespace summary {
inline constexpr Number value = 1;
}
namespace value {
inline constexpr Number tag = 1, simple_value = 2, image = 4, histogram = 5, audio = 6,
                        node_name = 7, tensor = 8, metadata = 9;
}
namespace metadata {
inline constexpr Number plugin_data = 1, display_name = 2, description = 3, data_class = 4;
}
namespace plugin_data {
inline constexpr Number name = 1, content = 2;
}
namespace tensor {
inline constexpr Number dtype = 1, shape = 2, content = 4, strings = 8;
inline constexpr Number shape_axis = 2, axis_size = 1;
}  // namespace tensor
namespace session_log {
inline constexpr Number status = 1;
inline constexpr int status_start = 1;
}  // namespace session_log
namespace map_entry {
inline constexpr Number key = 1, value = 2;
}
namespace hparams {
inline constexpr Number session_start = 3;
inline constexpr Number session_entry = 1, session_start_time = 5;
inline constexpr Number number = 2, text = 3, flag = 4;
}  // namespace hparams
namespace run_metadata {
inline constexpr Number partition_graph = 3, function_graphs = 4;
inline constexpr Number graph_before_optimization = 2;
}  // namespace run_metadata

/// The wire types, for code that lays out or recognises the bytes of a scalar event itself.
inline constexpr unsigned varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5;
constexpr std::uint8_t key(Number number, unsigned wire_type) {
  return static_cast<std::uint8_t>(number << 3 | wire_type);
}

}  // namespace tfkeep::events::field

namespace tfkeep::events::plugin {

inline constexpr std::string_view scalars = "scalars", histograms = "histograms", images = "images",
                                  audio = "audio", text = "text", pr_curves = "pr_curves",
                                  custom_scalars = "custom_scalars", hparams = "hparams",
                                  mesh = "mesh", graphs = "graphs",
                                  traced_graph = "graph_run_metadata_graph",
                                  profiled_graph = "graph_run_metadata",
                                  keras_model = "graph_keras_model",
                                  tagged_run_metadata = "graph_tagged_run_metadata";

inline constexpr std::string_view hparams_tag = "_hparams_/session_start_info";
inline constexpr std::string_view graph_tag = "__run_graph__";

}  // namespace tfkeep::events::plugin
