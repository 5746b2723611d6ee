#pragma once

#include <fmt/core.h>
#include <tfkeep/tensor.h>

#include <string>
#include <string_view>

namespace tfkeep::kernels {

[[noreturn]] void refuse_with(std::string_view op, fmt::string_view format,
                              fmt::format_args values);

/// Throws InvalidArgument, reading "OP: CAUSE".
template <class... Values>
[[noreturn]] void refuse(std::string_view op, fmt::format_string<Values...> format,
                         const Values&... values) {
  refuse_with(op, format, fmt::make_format_args(values...));
}

/// "float32 [2, 3]", and then "on cuda:0" for a tensor on a GPU.
std::string describe(const Tensor& tensor);

}  // namespace tfkeep::kernels
