#pragma once

// TensorFlow's 57 training ops, under the names and keywords of `tf.raw_ops`.

#include <tfkeep/gpu.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tfkeep {

struct RawOp {
  enum class Role {
    Variable,  ///< A tensor that is updated in place.
    Input,     ///< A tensor that is read: the gradient or the indices.
    Scalar,    ///< A number, or a tensor of rank 0.
    Flag,      ///< A bool, which may be left out.
  };
  struct Parameter {
    std::string_view name;
    Role role;
    bool default_flag = false;
  };

  std::string name;
  /// In TensorFlow's order.
  std::vector<Parameter> parameters;
};

/// Sorted by name.
std::span<const RawOp> raw_ops();

using RawArgument = std::variant<Tensor, double, std::int64_t, bool>;
using RawArguments = std::map<std::string, RawArgument, std::less<>>;

/// Runs an op such as "ResourceApplyAdam", with the dtypes and devices that apply_updates() takes.
/// Throws NotFound for another name, and InvalidArgument, with nothing written, for a missing,
/// unknown or unfit argument.
///
///     run_raw_op("ApplyGradientDescent", {{"var", weights}, {"alpha", 0.1}, {"delta", gradient}});
void run_raw_op(std::string_view name, const RawArguments& arguments, const Stream& stream = {});

}  // namespace tfkeep
