// Checkpoints as named tensors.

#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/checkpoint_edit.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/gpu.h>
#include <tfkeep/tensor_files.h>

#include "base/tensor/tensor_scan.h"
#include "checkpoints/open/computed_source.h"
#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

using Sizes = std::vector<std::int64_t>;

/// Small tensors go straight into arrays: wrapping one would cost more than reading it.
nb::dict read_all(const TensorSource& source) {
  const std::vector<TensorInfo>& stored = source.tensors();
  std::vector<nb::object> arrays(stored.size());
  std::vector<std::optional<Tensor>> targets(stored.size());
  for (std::size_t index = 0; index < stored.size(); ++index) {
    if (stored[index].bytes < 4096 && dtype_size(stored[index].dtype) != 0)
      std::tie(arrays[index], targets[index]) = uninitialized_array(stored[index]);
  }
  TensorScan scan = TensorScan::of_all(source);
  scan.target = [&](std::size_t index) {
    if (targets[index]) return std::move(*targets[index]);
    return targets[index].emplace(Tensor::uninitialized(stored[index].dtype, stored[index].shape));
  };
  blocking([&] { scan.run(); });
  nb::dict named;
  for (std::size_t index = 0; index < stored.size(); ++index) {
    named[nb::cast(stored[index].name)] =
        arrays[index].is_valid() ? arrays[index] : to_numpy(std::move(*targets[index]));
  }
  return named;
}

void bind_reading(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def_static("open",
                  [](const Path& path) {
                    Source source{blocking([&] { return open_tensors(path); })};
                    warn(source.tensors->origin().notes);
                    return source;
                  })
      .def_static("of",
                  [](const nb::dict& arrays) { return Source{source_of(all_to_read(arrays))}; })
      .def("__len__", [](const Source& source) { return source.tensors->tensors().size(); })
      .def("has", [](const Source& source,
                     std::string_view name) { return source.tensors->find(name) != nullptr; })
      .def("format", [](const Source& source) { return source.tensors->origin().format; })
      .def("metadata", [](const Source& source) { return source.tensors->origin().metadata; })
      .def("listing",
           [](const Source& source) {
             nb::list rows;
             for (const TensorInfo& tensor : source.tensors->tensors())
               rows.append(
                   nb::make_tuple(tensor.name, dtype_name(tensor.dtype), tensor.shape.sizes()));
             return rows;
           })
      .def("read",
           [](const Source& source, std::string_view name) {
             return blocking([&] { return source.tensors->read(name); });
           })
      .def("read_slice",
           [](const Source& source, std::string_view name, const Sizes& start, const Sizes& sizes) {
             return blocking(
                 [&] { return source.tensors->read_slice(name, {start, Shape(sizes)}); });
           })
      .def("read_all", [](const Source& source) { return read_all(*source.tensors); })
      .def("read_into",
           [](const Source& source, const nb::dict& arrays) {
             const NamedTensors tensors = all_to_write(arrays);
             std::vector<TensorSource::Target> targets;
             for (const auto& [name, tensor] : tensors) {
               if (tensor.device().is_cpu()) targets.push_back({name, tensor});
             }
             blocking([&] {
               source.tensors->read_into(targets);
               for (const auto& [name, tensor] : tensors) {
                 if (!tensor.device().is_cpu()) copy_into(source.tensors->read(name), tensor);
               }
             });
           })
      .def("verify", [](const Source& source) {
        Metadata faults;
        for (const Damage& damage : blocking([&] { return source.tensors->verify(); }))
          faults.emplace(damage.tensor, damage.error.what());
        return faults;
      });
  module.def("load_variable", [](const Path& path, std::string_view name) {
    return blocking([&] { return load_variable(path, name); });
  });
}

void bind_writing(nb::module_& module) {
  module.def("save_arrays", [](const Path& prefix, const nb::dict& arrays, nb::dict keywords) {
    const NamedVariables variables = variables_to_read(arrays);
    const SaveOptions options = save_options(keywords);
    blocking([&] { save_checkpoint(prefix, variables, options); });
  });
  module.def("save_source", [](const Path& prefix, const Source& source, nb::dict keywords) {
    const SaveOptions options = save_options(keywords);
    blocking([&] {
      checkpoints::require_no_input_lost(*source.tensors, prefix);
      save_checkpoint(prefix, *source.tensors, options);
    });
  });
  module.def("save_tensors", [](const Path& path, const Source& source, bool replace,
                                std::size_t shards, std::uint64_t max_shard_size) {
    warn(blocking(
        [&] { return save_tensors(source.tensors, path, {replace, shards, max_shard_size}); }));
  });
}

void bind_edits(nb::module_& module) {
  module.def("edit", [](const Source& source, nb::dict keywords) {
    Edit edit;
    using Pairs = std::vector<std::pair<std::string, std::string>>;
    std::optional<Source> set_from;
    std::optional<std::string> cast;
    Pairs casts;
    Pairs renames;
    Pairs regex_renames;
    std::vector<std::pair<std::string, std::vector<std::size_t>>> transposes;
    take(keywords, "set_from", set_from);
    take(keywords, "use_ema", edit.use_ema);
    take(keywords, "ema_name", edit.ema_name);
    take(keywords, "strip_optimizer", edit.strip_optimizer);
    take(keywords, "include", edit.filter.include);
    take(keywords, "exclude", edit.filter.exclude);
    take(keywords, "readable_names", edit.readable_names);
    take(keywords, "cast", cast);
    take(keywords, "rename", renames);
    take(keywords, "casts", casts);
    take(keywords, "rename_regex", regex_renames);
    take(keywords, "transpose", transposes);
    if (set_from) edit.set_from = set_from->tensors;
    if (cast) edit.cast = as_dtype(*cast);
    for (const auto& [pattern, dtype] : casts) edit.casts.push_back({pattern, as_dtype(dtype)});
    for (const auto& [from, to] : renames) edit.renames.push_back({from, to});
    for (const auto& [from, to] : regex_renames) edit.regex_renames.push_back({from, to});
    for (const auto& [pattern, axes] : transposes) edit.transposes.push_back({pattern, axes});
    const EditedCheckpoint edited = blocking([&] { return edit_checkpoint(source.tensors, edit); });
    warn(edited.notes);
    return Source{edited.tensors};
  });
  module.def("average", [](const std::vector<Source>& sources, const std::vector<double>& weights,
                           const std::vector<std::string>& include,
                           const std::vector<std::string>& exclude) {
    std::vector<std::shared_ptr<const TensorSource>> inputs;
    inputs.reserve(sources.size());
    for (const Source& source : sources) inputs.push_back(source.tensors);
    return Source{
        blocking([&] { return average_checkpoints(inputs, weights, {include, exclude}); })};
  });
  module.def("diff", [](const Source& before, const Source& after, double absolute, double relative,
                        bool ignore_dtype, const Strings& include, const Strings& exclude) {
    const CheckpointDiff diff = blocking([&] {
      return diff_checkpoints(*before.tensors, *after.tensors,
                              {{absolute, relative}, ignore_dtype, {include, exclude}});
    });
    nb::list rows;
    for (const TensorDifference& each : diff.differences) {
      const char* const how = each.before == nullptr            ? "added"
                              : each.after == nullptr           ? "removed"
                              : !each.change                    ? "reshaped"
                              : each.retyped() && !ignore_dtype ? "retyped"
                                                                : "changed";
      rows.append(each.change ? nb::make_tuple(each.name(), how, each.change->beyond_tolerance,
                                               each.change->max_absolute,
                                               each.change->relative_l2(), each.change->cosine())
                              : nb::make_tuple(each.name(), how, nb::none(), nb::none(), nb::none(),
                                               nb::none()));
    }
    return rows;
  });
}

}  // namespace

SaveOptions save_options(nb::dict& keywords) {
  SaveOptions options;
  take(keywords, "shards", options.shard_count);
  take(keywords, "max_shard_size", options.bundle.max_shard_size);
  take(keywords, "replace", options.bundle.replace);
  take(keywords, "metadata", options.bundle.metadata);
  return options;
}

void bind_checkpoints(nb::module_& module) {
  bind_reading(module);
  bind_writing(module);
  bind_edits(module);
}

}  // namespace tfkeep::python
