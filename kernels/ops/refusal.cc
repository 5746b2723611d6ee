#include "kernels/ops/refusal.h"

#include <tfkeep/error.h>

namespace tfkeep::kernels {

void refuse_with(std::string_view op, fmt::string_view format, fmt::format_args values) {
  throw Error(ErrorCode::InvalidArgument, fmt::format("{}: {}", op, fmt::vformat(format, values)));
}

std::string describe(const Tensor& tensor) {
  return fmt::format("{} {}{}", dtype_name(tensor.dtype()), tensor.shape().to_string(),
                     tensor.device().is_cpu() ? "" : " on " + tensor.device().to_string());
}

}  // namespace tfkeep::kernels
