#pragma once

#include <tfkeep/tensor_source.h>

#include <memory>

#include "base/paths.h"

namespace tfkeep::formats {

/// Opens a .npz archive, or a .npy file as one tensor named after the file, whichever the content
/// is. TensorStream reads rows of several arrays side by side, in bounded memory.
std::unique_ptr<TensorSource> open_numpy(const Path& path);

/// Every dtype must have an npy_descr(). The source's metadata becomes the array "__metadata__":
/// one string, holding a JSON object.
void write_npz(const TensorSource& source, const Path& path, bool replace,
               const Progress& progress);

}  // namespace tfkeep::formats
