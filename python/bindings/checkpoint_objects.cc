// Object-based checkpoints, and the folders that hold a run's.

#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_state.h>

#include "python/bindings/bindings.h"
#include "python/bindings/trackables.h"
#include "tensor_bundle/objects/checkpoint_call.h"

namespace tfkeep::python {
namespace {

CheckpointOptions checkpoint_options(nb::dict& keywords) {
  CheckpointOptions options{save_options(keywords)};
  take(keywords, "asynchronous", options.async);
  take(keywords, "allow_partial", options.allow_partial);
  return options;
}

std::vector<Strings> lists_of(const RestoreReport& report) {
  return {report.missing, report.mismatched, report.unused};
}

/// `gather` is a weak reference to a method that adds the objects to a root.
void gather_from_python(Checkpoint& checkpoint, const nb::object& gather) {
  const auto gathered = [gather](const tensor_bundle::OpenedCheckpoint* restored) {
    // Its arrays are let go of under one hold of the GIL.
    std::shared_ptr<Trackable> root(
        new Trackable, [](const Trackable* objects) { calling_back([&] { delete objects; }); });
    std::exception_ptr read_failure;
    std::optional<StoredNode> stored;
    if (restored != nullptr && restored->graph)
      stored = {&restored->source, &*restored->graph, 0, &read_failure};
    calling_back([&] {
      try {
        gather()(nb::cast(root.get(), nb::rv_policy::reference), restored != nullptr,
                 nb::cast(stored, nb::rv_policy::copy));
      } catch (const nb::python_error&) {
        if (read_failure) std::rethrow_exception(read_failure);
        throw;
      }
    });
    return root;
  };
  Checkpoint::Call(checkpoint).gather_with(gathered);
}

/// Ctrl-C and the program's handlers wait, since either might save half-restored values.
template <class Work>
auto restoring(Work work) {
  const PostponedHandlers postponed;
  return computing(work);
}

void bind_checkpoint(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def("__init__",
           [](Checkpoint* self, const nb::object& gather) {
             gather_from_python(*new (self) Checkpoint, gather);
           })
      .def("save_counter", &Checkpoint::save_counter)
      .def("wait",
           [](Checkpoint& checkpoint) { computing([&] { Checkpoint::Call(checkpoint).wait(); }); })
      .def("sync", [](Checkpoint& checkpoint) { computing([&] { checkpoint.sync(); }); })
      .def("save",
           [](Checkpoint& checkpoint, const Path& prefix, nb::dict keywords) {
             const CheckpointOptions options = checkpoint_options(keywords);
             return blocking([&] { return checkpoint.save(prefix, options); });
           })
      .def("write",
           [](Checkpoint& checkpoint, const Path& prefix, nb::dict keywords) {
             const CheckpointOptions options = checkpoint_options(keywords);
             blocking([&] { checkpoint.write(prefix, options); });
           })
      .def("restore", [](Checkpoint& checkpoint, const Path& path, nb::dict keywords) {
        const CheckpointOptions options = checkpoint_options(keywords);
        return lists_of(restoring([&] { return checkpoint.restore(path, options); }));
      });
  module.def("assert_matched",
             [](const Strings& missing, const Strings& mismatched, const Strings& unused) {
               RestoreReport{missing, mismatched, unused}.assert_consumed();
             });
}

void bind_folders(nb::module_& module) {
  nb::class_<CheckpointManager>(module, "CheckpointManager")
      .def(
          "__init__",
          [](CheckpointManager* self, Checkpoint& checkpoint, const Path& folder,
             nb::handle step_counter, nb::dict keywords) {
            ManagerOptions options{.max_to_keep = std::nullopt,
                                   .checkpoint = checkpoint_options(keywords)};
            bool higher_is_better = false;
            take(keywords, "max_to_keep", options.max_to_keep);
            take(keywords, "keep_checkpoint_every_n_hours", options.keep_checkpoint_every_n_hours);
            take(keywords, "checkpoint_name", options.checkpoint_name);
            take(keywords, "checkpoint_interval", options.checkpoint_interval);
            take(keywords, "keep_best", options.keep_best);
            take(keywords, "higher_is_better", higher_is_better);
            options.better = higher_is_better ? Better::Higher : Better::Lower;
            // Python's manager owns the function, where the garbage collector can see it.
            if (!step_counter.is_none()) {
              options.step_counter = [step_counter] {
                return calling_back(
                    [&] { return nb::cast<std::int64_t>(nb::int_(step_counter())); });
              };
            }
            new (self) CheckpointManager(blocking(
                [&] { return CheckpointManager(checkpoint, folder, std::move(options)); }));
          },
          "checkpoint"_a, "folder"_a, "step_counter"_a.none(), "keywords"_a, nb::keep_alive<1, 2>())
      .def(
          "save",
          [](CheckpointManager& manager, std::optional<std::int64_t> number,
             std::optional<double> metric, bool check_interval) {
            return blocking([&] { return manager.save({number, metric, check_interval}); });
          },
          "number"_a.none(), "metric"_a.none(), "check_interval"_a)
      .def("restore",
           [](CheckpointManager& manager) {
             return restoring([&] { return manager.restore_or_initialize().prefix; });
           })
      .def("latest",
           [](CheckpointManager& manager) {
             return blocking([&] { return manager.latest_checkpoint(); });
           })
      .def("checkpoints", [](CheckpointManager& manager, bool best) {
        return blocking([&] { return best ? manager.best_checkpoints() : manager.checkpoints(); });
      });

  nb::class_<CheckpointWatcher>(module, "CheckpointWatcher")
      .def(
          "__init__",
          [](CheckpointWatcher* self, const Path& folder, double min_interval,
             std::optional<double> timeout) {
            WatchOptions options{WatchOptions::Seconds(min_interval)};
            if (timeout) options.timeout.emplace(*timeout);
            options.while_waiting = run_signal_handlers;
            new (self) CheckpointWatcher(folder, std::move(options));
          },
          "folder"_a, "min_interval"_a, "timeout"_a.none())
      .def("next",
           [](CheckpointWatcher& watcher) { return computing([&] { return watcher.next(); }); });
  module.def("latest_checkpoint", [](const Path& folder) {
    return blocking([&] { return latest_checkpoint(folder); });
  });
  module.def("prune", [](const Path& folder, std::size_t keep, bool dry_run) {
    return blocking([&] { return prune_checkpoints(folder, keep, dry_run).deleted; });
  });
}

}  // namespace

void bind_checkpoint_objects(nb::module_& module) {
  bind_trackables(module);
  bind_checkpoint(module);
  bind_folders(module);
}

}  // namespace tfkeep::python
