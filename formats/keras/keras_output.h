#pragma once

// The three forms in which Keras loads weights. Every tensor must fit a Keras file.

#include "formats/keras/keras_files.h"
#include "storage/output_file.h"

namespace tfkeep::formats {

/// Writes NAME.weights.h5 if `path` is that and there is one group. Otherwise it writes the index
/// NAME.weights.json, with NAME_00000.weights.h5 and so on.
void write_keras_weights(const TensorSource& source, const std::vector<TensorGroup>& groups,
                         const Path& path, bool replace, const Progress& progress);
/// The same files, as part of a larger output.
void add_keras_weights(const TensorSource& source, const std::vector<TensorGroup>& groups,
                       const Path& path, const storage::AddFile& add, const Progress& progress);
/// NAME.weights.json for NAME.weights.h5.
Path keras_index_for(const Path& path);

/// What a .keras archive has beside its weights.
struct KerasModelPart {
  std::string name;
  StoredRange content;
};

/// From the model that `source` was opened from. Throws InvalidArgument, naming `output`, if that
/// has no architecture, or its Keras could not load these dtypes.
std::vector<KerasModelPart> keras_model_parts(const TensorSource& source, const Path& output);

void write_keras_archive(const TensorSource& source, const Path& path, bool replace,
                         const Progress& progress);

}  // namespace tfkeep::formats
