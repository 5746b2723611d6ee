#pragma once

// How safetensors, .npz and Keras files carry the tensors that they have no dtype for. The metadata
// key "tfkeep:NAME" holds the true dtype of the wider tensor that stands in for NAME, or, for
// strings and variants, the whole tensor as "DTYPE;SIZE,SIZE,;HEX,HEX,".

#include <tfkeep/tensor_source.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tfkeep::checkpoints {

/// `source` with only dtypes that the format `holds`. Adds to `notes` what was done.
std::shared_ptr<const TensorSource> encode_missing_dtypes(
    const std::shared_ptr<const TensorSource>& source,
    const std::function<bool(const TensorInfo&)>& holds, std::vector<std::string>& notes);

std::shared_ptr<const TensorSource> decode_missing_dtypes(
    std::shared_ptr<const TensorSource> source);

}  // namespace tfkeep::checkpoints
