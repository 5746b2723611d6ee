// run_cases IN OUT [--time]: runs the ops that the bundle IN describes, and saves what they give.
//
// Case N is the string "N/op" and the arguments "N/NAME"; a list is "N/NAME.0" and so on. It gives
// "N/0", "N/1" and so on, or the message "N/error"; with --time, also its best "N/seconds". A
// training op gives its variables, even after an error.

#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/error.h>
#include <tfkeep/ops.h>
#include <tfkeep/raw_ops.h>

#include <cstdio>

#include "bench/kernels/timing.h"

namespace {

using namespace tfkeep;
using Tensors = std::vector<Tensor>;
using Work = std::function<Tensors()>;

struct Case {
  NamedTensors tensors;

  const Tensor& operator[](const std::string& name) const { return tensors.at(name); }
  [[nodiscard]] bool has(const std::string& name) const { return tensors.contains(name); }
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& name) const {
    const Tensor wide = cast(tensors.at(name), DType::Int64);
    return {wide.values<std::int64_t>().begin(), wide.values<std::int64_t>().end()};
  }
  [[nodiscard]] double real(const std::string& name, double otherwise = 0) const {
    return has(name) ? cast(tensors.at(name), DType::Float64).values<double>()[0] : otherwise;
  }
  [[nodiscard]] std::int64_t integer(const std::string& name) const {
    return has(name) ? integers(name)[0] : 0;
  }
  [[nodiscard]] Tensors list(const std::string& name) const {
    Tensors items;
    while (has(name + "." + std::to_string(items.size())))
      items.push_back(tensors.at(name + "." + std::to_string(items.size())));
    return items;
  }
};

/// Binds the arguments, so that reading them is not timed.
template <class Function, class... Arguments>
Work call(Function function, const Arguments&... arguments) {
  return [=]() -> Tensors { return {function(arguments...)}; };
}

Work tensor_op(const std::string& op, const Case& in) {
  using Ints = std::vector<std::int64_t>;
  const std::map<std::string, decltype(&tensor_scatter_nd_add)> scatters{
      {"tensor_scatter_nd_add", tensor_scatter_nd_add},
      {"tensor_scatter_nd_sub", tensor_scatter_nd_sub},
      {"tensor_scatter_nd_min", tensor_scatter_nd_min},
      {"tensor_scatter_nd_max", tensor_scatter_nd_max},
      {"tensor_scatter_nd_update", tensor_scatter_nd_update}};
  if (scatters.contains(op))
    return call(scatters.at(op), in["tensor"], in["indices"], in["updates"]);
  if (op == "transpose") {
    return call(transpose, in["a"],
                in.has("perm") ? std::optional(in.integers("perm")) : std::nullopt,
                in.real("conjugate") != 0);
  }
  if (op == "tile") return call(tile, in["input"], in.integers("multiples"));
  if (op == "slice") return call(slice, in["input_"], in.integers("begin"), in.integers("size"));
  if (op == "concat" || op == "stack")
    return call(op == "stack" ? stack : concat, in.list("values"), in.integer("axis"));
  if (op == "unstack") {
    return call(unstack, in["value"], in.integer("axis"),
                in.has("num") ? std::optional(in.integer("num")) : std::nullopt);
  }
  if (op == "gather") return call(gather, in["params"], in["indices"], in.integer("axis"));
  if (op == "truncatediv" || op == "truncatemod")
    return call(op == "truncatediv" ? truncatediv : truncatemod, in["x"], in["y"]);
  if (op == "unravel_index") return call(unravel_index, in["indices"], Shape(in.integers("dims")));
  if (op == "cast") return call(cast, in["x"], as_dtype(in.integer("dtype")));
  if (op == "health_pill")
    return call(health_pill, in["input"], in.real("lower_bound", -HUGE_VAL),
                in.real("upper_bound", HUGE_VAL));
  if (op == "tensordot" && in["axes"].shape().rank() == 0) {
    return [in, axes = in.integer("axes")] { return Tensors{tensordot(in["a"], in["b"], axes)}; };
  }
  if (op == "tensordot") {
    const Ints axes = in.integers("axes");
    const auto middle = axes.begin() + std::ssize(axes) / 2;
    return [in, left = Ints(axes.begin(), middle), right = Ints(middle, axes.end())] {
      return Tensors{tensordot(in["a"], in["b"], left, right)};
    };
  }
  if (op == "unique" || op == "unique_with_counts") {
    return [x = in["x"], counting = op != "unique",
            dtype = in.has("out_idx") ? as_dtype(in.integer("out_idx")) : DType::Int32] {
      const Unique found = (counting ? unique_with_counts : unique)(x, dtype);
      return counting ? Tensors{found.values, found.indices, found.counts}
                      : Tensors{found.values, found.indices};
    };
  }
  if (op != "clip_by_global_norm") throw std::runtime_error("no op " + op);
  return [tensors = in.list("t_list"), limit = in.real("clip_norm"),
          norm = in.has("use_norm") ? std::optional(in.real("use_norm")) : std::nullopt] {
    Clipped clipped = clip_by_global_norm(tensors, limit, norm);
    clipped.tensors.push_back(cast(Tensor::scalar(clipped.global_norm), tensors[0].dtype()));
    return clipped.tensors;
  };
}

Work training_op(const std::string& op, const Case& in) {
  RawArguments arguments;
  for (const auto& [name, tensor] : in.tensors) {
    arguments[name] = tensor.dtype() == DType::Bool ? RawArgument(in.real(name) != 0) : tensor;
  }
  return [=] {
    run_raw_op(op, arguments);
    return Tensors();
  };
}

/// A line for each training op: its name and parameters, with the default of each flag.
Tensor signatures() {
  std::vector<std::string> lines;
  for (const RawOp& op : raw_ops()) {
    std::string& line = lines.emplace_back(op.name);
    for (const RawOp::Parameter& parameter : op.parameters) {
      line.append(" ").append(parameter.name);
      if (parameter.role == RawOp::Role::Flag) line += parameter.default_flag ? "=True" : "=False";
    }
  }
  return Tensor::of_strings(lines);
}

NamedTensors run(Case in, bool timed) {
  const std::string op = in.tensors.extract("op").mapped().strings()[0];
  if (op == "signatures") return {{"0", signatures()}};
  const auto training = std::ranges::find(raw_ops(), op, &RawOp::name);
  NamedTensors out;
  Work work;
  Tensors results;
  try {
    work = training != raw_ops().end() ? training_op(op, in) : tensor_op(op, in);
    results = work();
  } catch (const Error& error) {
    out["error"] = Tensor::scalar(error.what());
  }
  if (training != raw_ops().end()) {
    for (const RawOp::Parameter& parameter : training->parameters) {
      if (parameter.role == RawOp::Role::Variable)
        results.push_back(in[std::string(parameter.name)].clone());
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) out[std::to_string(i)] = results[i];
  if (timed) out["seconds"] = Tensor::scalar(bench::best_seconds(work));
  return out;
}

}  // namespace

int main(int count, char** words) try {
  std::map<std::string, Case> cases;
  for (const auto& [key, tensor] : load_checkpoint(words[1])->read_all()) {
    cases[key.substr(0, key.find('/') + 1)].tensors[key.substr(key.find('/') + 1)] = tensor;
  }
  NamedVariables results;
  for (const auto& [prefix, in] : cases) {
    for (const auto& [name, tensor] : run(in, count > 3)) results.emplace(prefix + name, tensor);
  }
  save_checkpoint(words[2], results);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
