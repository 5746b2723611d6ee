#include <nanobind/stl/unique_ptr.h>
#include <tfkeep/cast.h>
#include <tfkeep/log_export.h>
#include <tfkeep/summary_writer.h>

#include "python/bindings/bindings.h"
#include "storage/store.h"

namespace tfkeep::python {
namespace {

using Numbers = std::vector<double>;

/// In a bucket any call may wait for the network, which must not stop Python's other threads.
struct PythonWriter final : SummaryWriter {
  PythonWriter(const Path& run, SummaryWriterOptions options)
      : SummaryWriter(run, std::move(options)), is_in_bucket(!storage::is_local(run)) {}
  PythonWriter(const PythonWriter&) = delete;
  PythonWriter& operator=(const PythonWriter&) = delete;
  ~PythonWriter() {
    if (is_in_bucket) computing([&] { const SummaryWriter closing(std::move(*this)); });
  }

  const bool is_in_bucket;
};

Tensor floats_of(nb::handle array) { return cast(to_read(array), DType::Float32); }

std::optional<Tensor> unless_none(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(to_read(array));
}

HParam hparam_of(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (std::int64_t number = 0; nb::try_cast(value, number, false)) return number;
  return nb::cast<std::string>(nb::str(value));
}

void bind_numbers(nb::class_<PythonWriter>& writer) {
  // On a disk, the one call that keeps the GIL: it takes less time than letting go of it would.
  writer.def(
      "add_scalar",
      [](PythonWriter& self, std::string_view tag, double value, std::int64_t step,
         std::optional<double> wall_time) {
        const auto add = [&] { self.add_scalar(tag, value, {step, wall_time}); };
        self.is_in_bucket ? computing(add) : add();
      },
      "tag"_a, "value"_a, "step"_a, "wall_time"_a.none());
  writer.def("add_scalars", [](PythonWriter& self, std::string_view tag,
                               const std::map<std::string, double>& values, const Moment& at) {
    computing([&] { self.add_scalars(tag, values, at); });
  });
  writer.def("add_histogram", [](PythonWriter& self, std::string_view tag, nb::handle array,
                                 const Moment& at, const Buckets& buckets) {
    const Tensor values = to_read(array);
    return computing([&] { return self.add_histogram(tag, values, at, buckets); });
  });
  writer.def("add_counted", [](PythonWriter& self, std::string_view tag, const Numbers& edges,
                               const Numbers& counts, const Moment& at) {
    computing([&] { self.add_histogram(tag, Histogram{edges, counts}, at); });
  });
  writer.def("add_pr_curve",
             [](PythonWriter& self, std::string_view tag, const std::vector<nb::object>& arrays,
                const Moment& at, std::size_t thresholds) {
               const Tensor labels = floats_of(arrays.at(0));
               const Tensor predictions = floats_of(arrays.at(1));
               const Tensor weights = floats_of(arrays.at(2));
               return computing([&] {
                 return self.add_pr_curve(tag, labels.values<float>(), predictions.values<float>(),
                                          at, thresholds, weights.values<float>());
               });
             });
  writer.def("add_computed_curve",
             [](PythonWriter& self, std::string_view tag, nb::handle array, const Moment& at) {
               const Tensor curve = to_read(array);
               computing([&] { self.add_pr_curve(tag, curve, at); });
             });
  writer.def("write", [](PythonWriter& self, std::string_view tag, nb::handle array,
                         const std::string& plugin, const Moment& at) {
    const Tensor tensor = to_read(array);
    computing([&] { self.write(tag, tensor, {.plugin = plugin}, at); });
  });
  writer.def("add_hparams", [](PythonWriter& self, const nb::dict& given,
                               const std::map<std::string, double>& metrics, const Moment& at) {
    HParams hparams;
    for (const auto& [name, value] : given)
      hparams.emplace(nb::cast<std::string>(name), hparam_of(value));
    computing([&] { self.add_hparams(hparams, metrics, at); });
  });
}

void bind_media(nb::class_<PythonWriter>& writer) {
  writer.def("add_images", [](PythonWriter& self, std::string_view tag, nb::handle array,
                              const Moment& at, std::string_view layout) {
    const Tensor pixels = to_read(array);
    return computing([&] { return self.add_image_grid(tag, pixels, at, layout); });
  });
  writer.def("add_audio", [](PythonWriter& self, std::string_view tag, nb::handle array,
                             std::uint32_t rate, const Moment& at) {
    const Tensor samples = to_read(array);
    return computing([&] { return self.add_audio(tag, samples, rate, at); });
  });
  writer.def("add_text",
             [](PythonWriter& self, std::string_view tag, std::string_view text, const Moment& at) {
               computing([&] { self.add_text(tag, text, at); });
             });
  writer.def("add_mesh",
             [](PythonWriter& self, std::string_view tag, const std::vector<nb::object>& arrays,
                const std::string& config, const Moment& at) {
               const Mesh mesh{to_read(arrays.at(0)), unless_none(arrays.at(1)),
                               unless_none(arrays.at(2)), config};
               computing([&] { self.add_mesh(tag, mesh, at); });
             });
  writer.def("add_embedding",
             [](PythonWriter& self, std::string_view tag, const std::vector<nb::object>& arrays,
                const std::vector<std::pair<std::string, Strings>>& labels, const Moment& at) {
               const ProjectorPoints points{to_read(arrays.at(0)), labels,
                                            unless_none(arrays.at(1)), "NCHW"};
               computing([&] { self.add_embedding(tag, points, at); });
             });
  // Each chart is its kind, its title and then its tags.
  writer.def("add_custom_scalars",
             [](PythonWriter& self,
                const std::vector<std::pair<std::string, std::vector<Strings>>>& given) {
               std::vector<ChartCategory> layout;
               for (const auto& [title, charts] : given) {
                 ChartCategory& category = layout.emplace_back(ChartCategory{title});
                 for (const Strings& chart : charts) {
                   if (chart.at(0) == "Margin") {
                     category.charts.emplace_back(
                         ChartCategory::Band{chart.at(1), chart.at(2), chart.at(3), chart.at(4)});
                   } else {
                     category.charts.emplace_back(
                         ChartCategory::Lines{chart.at(1), {chart.begin() + 2, chart.end()}});
                   }
                 }
               }
               computing([&] { self.add_custom_scalars(layout); });
             });
  // Each node is its name, its op and then its inputs.
  writer.def("add_graph", [](PythonWriter& self, const std::vector<Strings>& nodes) {
    Graph graph;
    for (const Strings& node : nodes)
      graph.add({node.at(0), node.at(1), {node.begin() + 2, node.end()}});
    computing([&] { self.add_graph(graph); });
  });
  writer.def("add_graph_def", [](PythonWriter& self, const nb::bytes& bytes) {
    const std::string_view graph(bytes.c_str(), bytes.size());
    computing([&] { self.add_graph_def(graph); });
  });
}

EventLog open_log(const std::vector<Path>& paths, nb::dict& keywords) {
  LogOptions options;
  take(keywords, "runs", options.filter.runs);
  take(keywords, "tags", options.filter.tags);
  take(keywords, "plugins", options.filter.plugins);
  take(keywords, "first_step", options.filter.first_step);
  take(keywords, "last_step", options.filter.last_step);
  take(keywords, "keep_discarded", options.keep_discarded);
  take(keywords, "skip_damage", options.skip_damage);
  require_all_taken(keywords);
  EventLog log = blocking([&] { return EventLog(paths, options); });
  warn(log.notes());
  return log;
}

void bind_log_reading(nb::module_& module) {
  module.def("read_scalars", [](const std::vector<Path>& paths, nb::dict keywords) {
    const EventLog log = open_log(paths, keywords);
    const ScalarColumns columns = blocking([&] { return scalar_columns(log); });
    nb::list run_names;
    for (const std::string& name : columns.run_names) run_names.append(text_of(name));
    return nb::make_tuple(run_names, columns.tag_names, columns.runs, columns.tags, columns.steps,
                          columns.wall_times, columns.values);
  });
  module.def("read_summaries", [](const std::vector<Path>& paths, nb::dict keywords) {
    const EventLog log = open_log(paths, keywords);
    struct Row {
      const Series* series;
      LogPoint point;
      Tensor tensor;
    };
    nb::list rows;
    for (const Run& run : log.runs()) {
      std::vector<Row> found;
      blocking([&] {
        log.read(run, [&](const LogValue& value, const Series& series) {
          found.push_back({&series, value, value.tensor().clone()});
        });
      });
      const nb::object run_name = text_of(run.name);
      for (const Row& row : found)
        rows.append(nb::make_tuple(run_name, row.series->tag, row.series->plugin, row.point.step,
                                   row.point.wall_time, row.tensor));
    }
    return rows;
  });
}

}  // namespace

void bind_events(nb::module_& module) {
  nb::class_<Moment>(module, "Moment")
      .def(nb::init<std::int64_t, std::optional<double>>(), "step"_a, "wall_time"_a.none());
  nb::class_<Buckets>(module, "Buckets")
      .def_static("equal", &Buckets::equal)
      .def_static("exponential", &Buckets::exponential)
      .def_static("at", &Buckets::at);
  nb::class_<PythonWriter> writer(module, "SummaryWriter");
  writer.def_static(
      "create",
      [](const Path& folder, std::optional<std::int64_t> resume_step, const std::string& suffix,
         bool waits) {
        return computing([&] {
          return std::make_unique<PythonWriter>(folder,
                                                SummaryWriterOptions{.resume_step = resume_step,
                                                                     .file_suffix = suffix,
                                                                     .reopen = true,
                                                                     .wait_for_writes = waits});
        });
      },
      "folder"_a, "resume_step"_a.none(), "suffix"_a, "waits"_a);
  writer.def("flush", [](PythonWriter& self) { computing([&] { self.flush(); }); });
  writer.def("close", [](PythonWriter& self) { computing([&] { self.close(); }); });
  bind_numbers(writer);
  bind_media(writer);
  bind_log_reading(module);
}

}  // namespace tfkeep::python
