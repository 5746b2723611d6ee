// The training ops, and the optimizers with their state.

#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/checkpoint_apply.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/raw_ops.h>

#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

/// The caller's framework may go on in a stream that would not wait for ours.
void finish_on(Device device) {
  if (!device.is_cpu()) synchronize(device);
}

RawArgument raw_argument(nb::handle value, std::string_view name, RawOp::Role role) {
  if (role == RawOp::Role::Variable) return to_write(value, name);
  if (role == RawOp::Role::Flag) return static_cast<bool>(nb::bool_(value));
  if (PyFloat_Check(value.ptr())) return nb::cast<double>(value);
  if (PyLong_Check(value.ptr())) return nb::cast<std::int64_t>(value);
  return to_read(value);
}

void run(const RawOp& op, const nb::kwargs& keywords) {
  RawArguments arguments;
  Device device;
  nb::list foreign;
  for (const auto& [key, value] : keywords) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "name") continue;  // Of a node in TensorFlow's graph.
    const auto known = std::ranges::find(op.parameters, name, &RawOp::Parameter::name);
    if (known == op.parameters.end())
      throw nb::type_error(fmt::format("{}() has no argument {}", op.name, name).c_str());
    const RawArgument& argument = arguments[std::string(name)] =
        raw_argument(value, name, known->role);
    if (known->role != RawOp::Role::Variable) continue;
    device = std::get<Tensor>(argument).device();
    // NumPy has no autograd, and a call into Python would slow a small op.
    if (std::string_view(Py_TYPE(value.ptr())->tp_name) != "numpy.ndarray") foreign.append(value);
  }
  computing([&] {
    run_raw_op(op.name, arguments);
    finish_on(device);
  });
  if (!foreign.empty()) nb::module_::import_("tfkeep._autograd").attr("mark_changed")(foreign);
}

void bind_raw_ops(nb::module_& module) {
  nb::list names;
  for (const RawOp& op : raw_ops()) {
    std::string parameters;
    std::string updated;
    for (const RawOp::Parameter& each : op.parameters) {
      parameters +=
          each.role == RawOp::Role::Flag
              ? fmt::format("{}: bool = {}, ", each.name, each.default_flag ? "True" : "False")
              : fmt::format("{}: typing.Any, ", each.name);
      if (each.role == RawOp::Role::Variable) updated += fmt::format(" `{}`", each.name);
    }
    const std::string signature =
        fmt::format("def {}(*, {}name: str | None = None) -> None", op.name, parameters);
    const std::string doc =
        fmt::format("As `tf.raw_ops.{}`. Updates in place:{}.", op.name, updated);
    module.def(
        op.name.c_str(), [&op](const nb::kwargs& keywords) { run(op, keywords); },
        nb::sig(signature.c_str()), doc.c_str());
    names.append(op.name);
  }
  module.attr("raw_op_names") = names;
}

using Settings = std::map<std::string, double>;

OptimizerSettings settings_of(const Settings& given) {
  OptimizerSettings settings;
  for (const auto& [name, value] : given) settings.set(name, value);
  return settings;
}

Settings values_of(const OptimizerSettings& settings) {
  Settings values;
  for (const OptimizerSettings::Field& field : OptimizerSettings::fields()) {
    if (const auto value = settings.*field.member) values.emplace(field.name, *value);
  }
  return values;
}

void set_variables(const std::vector<Tensor>& variables, const nb::list& arrays) {
  std::vector<Tensor> values;
  for (const nb::handle array : arrays) values.push_back(to_device(to_read(array), Device::cpu()));
  if (!std::ranges::equal(values, variables, {}, &Tensor::shape, &Tensor::shape)) {
    throw Error(
        ErrorCode::InvalidArgument,
        fmt::format("the optimizer takes {} arrays, shaped like its variables", variables.size()));
  }
  for (std::size_t index = 0; index < values.size(); ++index)
    values[index] = cast(values[index], variables[index].dtype());
  for (std::size_t index = 0; index < values.size(); ++index)
    copy_into(values[index], variables[index]);
}

OptimizerKind optimizer_kind_named(const std::string& name) {
  if (const auto kind = optimizer_named(name)) return *kind;
  throw Error(ErrorCode::InvalidArgument, "there is no optimizer named " + name);
}

std::vector<Tensor> weights_of(const nb::list& arrays) {
  std::vector<Tensor> weights;
  weights.reserve(arrays.size());
  for (const nb::handle array : arrays) weights.push_back(to_write(array, "a weight"));
  return weights;
}

/// A sparse one is a tuple of its rows and their indices.
Gradient gradient_of(nb::handle given) {
  if (given.is_none()) return {};
  if (!PyTuple_Check(given.ptr())) return to_read(given);
  return Gradient::sparse(to_read(given[0]), to_read(given[1]));
}

void bind_optimizer(nb::module_& module) {
  constexpr nb::call_guard<ReleasedGil> without_gil;
  nb::class_<LossScale>(module, "LossScale")
      .def_static("fixed", &LossScale::fixed)
      .def_static("dynamic", &LossScale::dynamic);
  nb::class_<Optimizer>(module, "Optimizer")
      .def(
          "__init__",
          [](Optimizer* self, const std::string& kind, const Settings& settings,
             const LossScale* scale, std::optional<bool> master_weights, bool lazy,
             const std::string& name) {
            new (self)
                Optimizer(optimizer_kind_named(kind), settings_of(settings),
                          {.loss_scale = scale != nullptr ? std::optional(*scale) : std::nullopt,
                           .master_weights = master_weights,
                           .lazy = lazy,
                           .name = name});
          },
          "kind"_a, "settings"_a, "scale"_a.none(), "master_weights"_a.none(), "lazy"_a, "name"_a)
      .def(
          "settings", [](const Optimizer& optimizer) { return values_of(optimizer.settings()); },
          without_gil)
      .def(
          "set_settings",
          [](Optimizer& optimizer, const Settings& settings) {
            optimizer.set_settings(settings_of(settings));
          },
          without_gil)
      .def("variables", &Optimizer::variables, without_gil)
      .def("set_variables",
           [](const Optimizer& optimizer, const nb::list& arrays) {
             set_variables(computing([&] { return optimizer.variables(); }), arrays);
           })
      .def("build",
           [](Optimizer& optimizer, const nb::list& arrays) {
             const std::vector<Tensor> weights = weights_of(arrays);
             computing([&] { optimizer.build(weights); });
           })
      .def("apply",
           [](Optimizer& optimizer, const nb::list& given, const nb::list& arrays) {
             const std::vector<Tensor> weights = weights_of(arrays);
             std::vector<Gradient> gradients;
             gradients.reserve(given.size());
             for (const nb::handle gradient : given) gradients.push_back(gradient_of(gradient));
             return computing([&] {
               const StepResult result = optimizer.apply_gradients(gradients, weights);
               if (!weights.empty()) finish_on(weights[0].device());
               return std::pair(result.applied, result.global_norm);
             });
           })
      .def("exclude_from_weight_decay",
           [](Optimizer& optimizer, nb::handle array) {
             const Tensor weight = to_write(array, "a weight");
             computing([&] { optimizer.exclude_from_weight_decay(weight); });
           })
      .def("finalize",
           [](Optimizer& optimizer, const nb::list& arrays) {
             const std::vector<Tensor> targets = weights_of(arrays);
             computing([&] { optimizer.finalize_variable_values(targets); });
           })
      .def("slots",
           [](const Optimizer& optimizer, nb::handle array) {
             const Tensor weight = to_write(array, "a weight");
             return computing([&] { return optimizer.slots(weight); });
           })
      .def(
          "loss_scale",
          [](const Optimizer& optimizer) {
            return optimizer.loss_scale() != nullptr
                       ? optimizer.loss_scale()->value()
                       : optimizer.settings().loss_scale_factor.value_or(1);
          },
          without_gil)
      // Python's optimizer owns the function, where the garbage collector can see it.
      .def(
          "follow_schedule",
          [](Optimizer& optimizer, nb::handle schedule) {
            optimizer.set_schedule([schedule](std::int64_t steps) {
              return calling_back([&] {
                return static_cast<float>(static_cast<double>(nb::float_(schedule(steps))));
              });
            });
          },
          without_gil)
      .def(
          "drop_schedule", [](Optimizer& optimizer) { optimizer.set_schedule({}); }, without_gil)
      .def("track", &Optimizer::track, without_gil)
      .def("built", &Optimizer::built, without_gil)
      .def("iterations", &Optimizer::iterations, without_gil)
      .def("learning_rate", &Optimizer::learning_rate, without_gil)
      .def("set_learning_rate", &Optimizer::set_learning_rate, without_gil);

  module.def(
      "apply_to_checkpoint",
      [](const Source& checkpoint, const Source& gradients, const std::string& kind,
         const Settings& settings, const std::string& family, const std::string& optimizer_path,
         const std::vector<std::string>& no_decay, const std::string& name) {
        const ApplyOptions options{.kind = optimizer_kind_named(kind),
                                   .settings = settings_of(settings),
                                   .family = family_named(family),
                                   .optimizer_path = optimizer_path,
                                   .no_decay = no_decay,
                                   .name = name};
        if (!family.empty() && !options.family)
          throw Error(ErrorCode::InvalidArgument, "family must be keras3, keras2, legacy or tf1");
        const AppliedStep step = blocking(
            [&] { return apply_to_checkpoint(checkpoint.tensors, gradients.tensors, options); });
        warn(step.notes);
        return Source{step.tensors};
      });
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  bind_raw_ops(module);
  bind_optimizer(module);
  module.def("is_built_with_cuda", is_built_with_cuda, "Whether this build can use NVIDIA GPUs.");
  module.def("gpu_count", gpu_count, "How many GPUs it can use; 0 without CUDA or a driver.");
}

}  // namespace tfkeep::python
