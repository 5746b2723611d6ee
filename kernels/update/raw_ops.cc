#include <tfkeep/raw_ops.h>

#include <tfkeep/cast.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <cmath>

#include "base/suggest.h"
#include "base/text.h"
#include "kernels/ops/refusal.h"
#include "kernels/update/checks.h"

namespace tfkeep {
using namespace kernels;

namespace {

using Role = RawOp::Role;

/// The arguments of one call. A parameter that the op lacks reads as 0 or false.
class Call {
 public:
  Call(const RawOp& op, const RawArguments& arguments, const Stream& stream)
      : op_(op), arguments_(arguments), stream_(stream) {
    for (const auto& [name, value] : arguments) {
      if (parameter(name) == nullptr) refuse(op.name, "there is no parameter {}", quote(name));
    }
    for (const RawOp::Parameter& wanted : op.parameters) {
      if (wanted.role == Role::Flag) {
        static_cast<void>(flag(wanted.name));
      } else if (!arguments.contains(wanted.name)) {
        refuse(op.name, "the argument {} is missing", wanted.name);
      }
    }
  }

  [[nodiscard]] bool has(std::string_view name) const { return parameter(name) != nullptr; }

  [[nodiscard]] const Tensor& tensor(std::string_view name) const {
    const auto* given = std::get_if<Tensor>(&arguments_.find(name)->second);
    if (given == nullptr) refuse(op_.name, "{} must be a tensor", name);
    return *given;
  }

  [[nodiscard]] bool flag(std::string_view name) const {
    const auto found = arguments_.find(name);
    if (found == arguments_.end()) return has(name) && parameter(name)->default_flag;
    if (!std::holds_alternative<bool>(found->second)) refuse(op_.name, "{} must be a bool", name);
    return std::get<bool>(found->second);
  }

  double operator[](std::string_view name) const {
    if (!has(name)) return 0;
    const RawArgument& given = arguments_.find(name)->second;
    if (const auto* real = std::get_if<double>(&given)) return *real;
    if (const auto* whole = std::get_if<std::int64_t>(&given)) return static_cast<double>(*whole);
    if (std::holds_alternative<bool>(given)) refuse(op_.name, "{} must be a number", name);
    const Tensor& scalar = tensor(name);
    if (scalar.shape().rank() != 0 || scalar.holds_strings() ||
        dtype_kind(scalar.dtype()) == DTypeKind::Complex) {
      refuse(op_.name, "{} must be a real scalar, not {}", name, describe(scalar));
    }
    return cast(to_device(scalar, Device::cpu(), stream_), DType::Float64).values<double>()[0];
  }

  [[nodiscard]] std::int64_t integer(std::string_view name) const {
    const double value = (*this)[name];
    require(name, value == std::trunc(value) && std::abs(value) < 0x1p63, "an integer");
    return static_cast<std::int64_t>(value);
  }

  void require(std::string_view name, bool holds, std::string_view what) const {
    if (!holds) refuse(op_.name, "{} must be {}, not {}", name, what, (*this)[name]);
  }

  /// The range checks of ProximalAdagrad and sparse Ftrl, which alone have any.
  void require_proximal_ranges() const {
    const double rate = (*this)["lr"];
    require("lr", rate > 0 || (rate == 0 && flag("multiply_linear_by_lr")), "positive");
    for (const char* name : {"l1", "l2", "l2_shrinkage"})
      require(name, (*this)[name] >= 0, "at least 0");
    require("lr_power", (*this)["lr_power"] <= 0, "at most 0");
  }

 private:
  [[nodiscard]] const RawOp::Parameter* parameter(std::string_view name) const {
    const auto found = std::ranges::find(op_.parameters, name, &RawOp::Parameter::name);
    return found == op_.parameters.end() ? nullptr : &*found;
  }

  const RawOp& op_;
  const RawArguments& arguments_;
  const Stream& stream_;
};

Rule descent(const Call& in) { return rules::GradientDescent{in["alpha"]}; }
Rule proximal_descent(const Call& in) {
  return rules::ProximalGradientDescent{in["alpha"], in["l1"], in["l2"]};
}
template <class Momentum>
Rule momentum(const Call& in) {
  return Momentum{in["lr"], in["momentum"], in.flag("use_nesterov")};
}
Rule adagrad(const Call& in) {
  return rules::Adagrad{
      .learning_rate = in["lr"], .epsilon = in["epsilon"], .update_slots = in.flag("update_slots")};
}
Rule proximal_adagrad(const Call& in) {
  in.require_proximal_ranges();
  return rules::ProximalAdagrad{in["lr"], in["l1"], in["l2"]};
}
Rule dual_averaging(const Call& in) {
  return rules::AdagradDA{in["lr"], in["l1"], in["l2"], in.integer("global_step")};
}
Rule adadelta(const Call& in) { return rules::Adadelta{in["lr"], in["rho"], in["epsilon"]}; }
Rule rms_prop(const Call& in) {
  return rules::RMSProp{.learning_rate = in["lr"],
                        .rho = in["rho"],
                        .momentum = in["momentum"],
                        .epsilon = in["epsilon"],
                        .centered = in.has("mg")};
}
Rule adam(const Call& in) {
  return rules::Adam{.learning_rate = in["lr"],
                     .beta1 = in["beta1"],
                     .beta2 = in["beta2"],
                     .beta1_power = in["beta1_power"],
                     .beta2_power = in["beta2_power"],
                     .epsilon = in["epsilon"],
                     .nesterov = in.flag("use_nesterov"),
                     .amsgrad = in.has("vhat")};
}
Rule ada_max(const Call& in) {
  return rules::AdaMax{in["lr"], in["beta1"], in["beta2"], in["beta1_power"], in["epsilon"]};
}
Rule ftrl(const Call& in) {
  if (in.has("indices")) in.require_proximal_ranges();
  return rules::Ftrl{.learning_rate = in["lr"],
                     .learning_rate_power = in["lr_power"],
                     .l1 = in["l1"],
                     .l2 = in["l2"],
                     .l2_shrinkage = in["l2_shrinkage"],
                     .multiply_linear_by_lr = in.flag("multiply_linear_by_lr"),
                     .keep_nan = in.has("indices")};
}
Rule add_sign(const Call& in) {
  return rules::AddSign{in["lr"], in["alpha"], in["sign_decay"], in["beta"]};
}
Rule power_sign(const Call& in) {
  return rules::PowerSign{in["lr"], in["logbase"], in["sign_decay"], in["beta"]};
}

enum Forms { Dense = 0, AlsoSparse = 1, OnlyResource = 2 };

/// In the sparse form, "indices" follows the gradient, which is always "grad".
struct Family {
  std::string_view name;
  Rule (*rule)(const Call&);
  int forms;
  std::string_view slots, inputs, flag;
};

// clang-format off
constexpr Family families[] = {
    {"GradientDescent", descent, Dense, "", "alpha delta"},
    {"ProximalGradientDescent", proximal_descent, AlsoSparse, "", "alpha l1 l2 delta"},
    {"Momentum", momentum<rules::Momentum>, AlsoSparse, "accum", "lr grad momentum",
     "use_nesterov"},
    {"KerasMomentum", momentum<rules::KerasMomentum>, AlsoSparse | OnlyResource, "accum",
     "lr grad momentum", "use_nesterov"},
    {"Adagrad", adagrad, AlsoSparse, "accum", "lr grad", "update_slots"},
    {"AdagradV2", adagrad, AlsoSparse, "accum", "lr epsilon grad", "update_slots"},
    {"ProximalAdagrad", proximal_adagrad, AlsoSparse, "accum", "lr l1 l2 grad"},
    {"AdagradDA", dual_averaging, AlsoSparse, "gradient_accumulator gradient_squared_accumulator",
     "grad lr l1 l2 global_step"},
    {"Adadelta", adadelta, AlsoSparse, "accum accum_update", "lr rho epsilon grad"},
    {"RMSProp", rms_prop, AlsoSparse, "ms mom", "lr rho momentum epsilon grad"},
    {"CenteredRMSProp", rms_prop, AlsoSparse, "mg ms mom", "lr rho momentum epsilon grad"},
    {"Adam", adam, Dense, "m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad",
     "use_nesterov"},
    {"AdamWithAmsgrad", adam, OnlyResource, "m v vhat",
     "beta1_power beta2_power lr beta1 beta2 epsilon grad"},
    {"AdaMax", ada_max, Dense, "m v", "beta1_power lr beta1 beta2 epsilon grad"},
    {"Ftrl", ftrl, AlsoSparse, "accum linear", "grad lr l1 l2 lr_power", "multiply_linear_by_lr"},
    {"FtrlV2", ftrl, AlsoSparse, "accum linear", "grad lr l1 l2 l2_shrinkage lr_power",
     "multiply_linear_by_lr"},
    {"AddSign", add_sign, Dense, "m", "lr alpha sign_decay beta grad"},
    {"PowerSign", power_sign, Dense, "m", "lr logbase sign_decay beta grad"},
};
// clang-format on

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(text.size(), words.back().size() + 1));
  }
  return words;
}

RawOp op_of(const Family& family, bool resource, bool sparse) {
  RawOp op{
      fmt::format("{}{}Apply{}", resource ? "Resource" : "", sparse ? "Sparse" : "", family.name),
      {{"var", Role::Variable}}};
  for (const std::string_view slot : words_of(family.slots))
    op.parameters.push_back({slot, Role::Variable});
  for (const std::string_view input : words_of(family.inputs)) {
    if (input != "grad" && input != "delta") {
      op.parameters.push_back({input, Role::Scalar});
    } else if (sparse) {
      op.parameters.insert(op.parameters.end(), {{"grad", Role::Input}, {"indices", Role::Input}});
    } else {
      op.parameters.push_back({input, Role::Input});
    }
  }
  op.parameters.push_back({"use_locking", Role::Flag});
  if (!family.flag.empty())
    op.parameters.push_back({family.flag, Role::Flag, family.flag == "update_slots"});
  return op;
}

const Family& family_of(const RawOp& op) {
  constexpr std::string_view verb = "Apply";
  return *std::ranges::find(
      families, std::string_view(op.name).substr(op.name.find(verb) + verb.size()), &Family::name);
}

const RawOp& op_named(std::string_view name) {
  const std::span<const RawOp> ops = raw_ops();
  const auto found = std::ranges::lower_bound(ops, name, {}, &RawOp::name);
  if (found != ops.end() && found->name == name) return *found;
  std::vector<std::string_view> names;
  for (const RawOp& op : ops) names.push_back(op.name);
  throw Error(ErrorCode::NotFound, quote(name) + " is not a training op",
              did_you_mean(name, names));
}

}  // namespace

std::span<const RawOp> raw_ops() {
  static const auto& all = *new auto([] {
    std::vector<RawOp> ops;
    for (const Family& family : families) {
      for (const bool resource : {false, true}) {
        if (!resource && (family.forms & OnlyResource) != 0) continue;
        ops.push_back(op_of(family, resource, false));
        if ((family.forms & AlsoSparse) != 0) ops.push_back(op_of(family, resource, true));
      }
    }
    std::ranges::sort(ops, {}, &RawOp::name);
    return ops;
  }());  // Outlives exit().
  return all;
}

void run_raw_op(std::string_view name, const RawArguments& arguments, const Stream& stream) {
  const RawOp& op = op_named(name);
  const Call call(op, arguments, stream);
  const Rule rule = family_of(op).rule(call);
  Update update{.weights = call.tensor("var"),
                .gradient = call.tensor(call.has("grad") ? "grad" : "delta")};
  for (const std::string_view slot : slot_names(rule)) update.slots.push_back(call.tensor(slot));
  if (call.has("indices")) update.indices = call.tensor("indices");
  apply_updates_as(op.name, rule, {&update, 1}, {.round_hyperparameters = true, .stream = stream});
}

}  // namespace tfkeep
