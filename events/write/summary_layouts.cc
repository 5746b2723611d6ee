// The summaries that describe a run: its hyperparameters, charts and graph.

#include <fmt/core.h>

#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "base/text.h"
#include "events/write/summary_state.h"

namespace tfkeep {
using namespace events;

namespace {

using protozero::pbf_writer;

void add_checked_text(pbf_writer& message, field::Number number, const std::string& text) {
  checked_utf8(text, "the text");
  message.add_string(number, text);
}

std::string encode_session_start(const HParams& hparams, double start_time) {
  namespace number = field::hparams;
  std::string bytes;
  pbf_writer content(bytes);
  pbf_writer session(content, number::session_start);
  for (const auto& [name, hparam] : hparams) {
    pbf_writer entry(session, number::session_entry);
    add_checked_text(entry, field::map_entry::key, name);
    pbf_writer value(entry, field::map_entry::value);
    if (const auto* flag = std::get_if<bool>(&hparam.value)) value.add_bool(number::flag, *flag);
    if (const auto* real = std::get_if<double>(&hparam.value)) {
      value.add_double(number::number, *real);
    }
    if (const auto* text = std::get_if<std::string>(&hparam.value)) {
      add_checked_text(value, number::text, *text);
    }
  }
  session.add_double(number::session_start_time, start_time);
  session.commit();
  return bytes;
}

namespace layout {
constexpr field::Number category = 2, title = 1, chart = 2, closed = 3;
constexpr field::Number lines = 2, tag_pattern = 1;
constexpr field::Number band = 3, band_series = 1, value = 1, lower = 2, upper = 3;
}  // namespace layout

void add_chart(pbf_writer& chart, const ChartCategory::Lines& lines) {
  add_checked_text(chart, layout::title, lines.title);
  pbf_writer content(chart, layout::lines);
  for (const std::string& each : lines.tag_patterns)
    add_checked_text(content, layout::tag_pattern, each);
}

void add_chart(pbf_writer& chart, const ChartCategory::Band& band) {
  add_checked_text(chart, layout::title, band.title);
  pbf_writer content(chart, layout::band);
  pbf_writer series(content, layout::band_series);
  add_checked_text(series, layout::value, band.value);
  add_checked_text(series, layout::lower, band.lower);
  add_checked_text(series, layout::upper, band.upper);
}

std::string encode_layout(const std::vector<ChartCategory>& categories) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const ChartCategory& category : categories) {
    pbf_writer group(message, layout::category);
    add_checked_text(group, layout::title, category.title);
    for (const auto& each : category.charts) {
      pbf_writer chart(group, layout::chart);
      std::visit([&](const auto& content) { add_chart(chart, content); }, each);
    }
    group.add_bool(layout::closed, category.closed);
  }
  return bytes;
}

namespace graph {
constexpr field::Number node = 1, name = 1, op = 2, input = 3, attribute = 5;
constexpr field::Number attribute_list = 1, attribute_text = 2, list_shape = 7;
}  // namespace graph

void add_node(pbf_writer& graph_def, const Graph::Node& node) {
  pbf_writer message(graph_def, graph::node);
  add_checked_text(message, graph::name, node.name);
  add_checked_text(message, graph::op, node.op);
  for (const std::string& input : node.inputs) add_checked_text(message, graph::input, input);
  for (const auto& [name, text] : node.attributes) {
    pbf_writer entry(message, graph::attribute);
    add_checked_text(entry, field::map_entry::key, name);
    pbf_writer(entry, field::map_entry::value).add_bytes(graph::attribute_text, text);
  }
  if (node.shape) {
    pbf_writer entry(message, graph::attribute);
    entry.add_string(field::map_entry::key, "_output_shapes");
    pbf_writer value(entry, field::map_entry::value);
    pbf_writer(value, graph::attribute_list)
        .add_message(graph::list_shape, encode_shape(*node.shape));
  }
}

std::string_view node_of(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  const std::size_t last = input.find_last_not_of("0123456789");
  return last != std::string_view::npos && input[last] == ':' ? input.substr(0, last) : input;
}

}  // namespace

void SummaryWriter::add_hparams(const HParams& hparams,
                                const std::map<std::string, double>& metrics, const Moment& at) {
  if (!should_record()) return;
  const Stamp stamp{at.step.value_or(default_step().value_or(0)), at.wall_time};
  const std::string content =
      encode_session_start(hparams, at.wall_time.value_or(unix_seconds_now()));
  {
    const std::string values = encode_session_start(hparams, 0);
    const Turn turn(fork_safe_gate());
    if (state_->hparams.value_or(values) != values) {
      throw Error(ErrorCode::InvalidArgument, Location{folder()},
                  "this run has other hyperparameters already, and TensorBoard reads only those",
                  "give each trial a writer and a folder of its own");
    }
    state_->hparams = values;
  }
  // At step 0, so that resuming from a checkpoint does not discard them.
  state_->add_tensor({0, at.wall_time}, plugin::hparams_tag, Tensor(), plugin::hparams, content);
  const RecordIf decided(true);
  for (const auto& [tag, value] : metrics) add_scalar(tag, value, {stamp.step, stamp.wall_time});
}

void SummaryWriter::add_custom_scalars(const std::vector<ChartCategory>& layout) {
  state_->add_tensor({}, "custom_scalars__config__", Tensor::scalar(encode_layout(layout)),
                     plugin::custom_scalars);
}

std::string Graph::to_graph_def() const {
  std::unordered_set<std::string_view> names;
  for (const Node& node : nodes_) {
    if (node.name.empty() || !names.insert(node.name).second) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the graph's node name {} is empty or repeated", quote(node.name)));
    }
  }
  std::string bytes;
  pbf_writer graph_def(bytes);
  for (const Node& node : nodes_) {
    for (const std::string& input : node.inputs) {
      if (names.contains(node_of(input))) continue;
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the input {} of the graph's node {} names no node", quote(input),
                              quote(node.name)));
    }
    add_node(graph_def, node);
  }
  return bytes;
}

}  // namespace tfkeep
