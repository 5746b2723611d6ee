#pragma once

#include <tfkeep/tensor_source.h>

#include <memory>
#include <string_view>

#include "base/paths.h"

namespace tfkeep::formats {

/// A pickle of PyTorch's magic number, with which the layout before PyTorch 1.6 starts.
inline constexpr std::string_view torch_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Opens what torch.save wrote, in either layout, or torch.jit.save.
std::unique_ptr<TensorSource> open_torch_file(const Path& path);

}  // namespace tfkeep::formats
