#pragma once

#include <tfkeep/tensor.h>
#include <tfkeep/tensor_text.h>

#include <string>
#include <vector>

namespace tfkeep::checkpoints {

/// The text of each element. JSON has a complex number as [real, imaginary].
std::vector<std::string> element_texts(const Tensor& tensor, const PrintOptions& options);

}  // namespace tfkeep::checkpoints
