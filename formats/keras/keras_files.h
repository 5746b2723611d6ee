#pragma once

// Keras's weights: an HDF5 file, alone or in a .keras archive. Each dataset is a tensor.

#include <tfkeep/tensor_source.h>

#include <memory>
#include <string_view>
#include <vector>

#include "base/paths.h"
#include "base/tensor/shard_plan.h"
#include "formats/compression/zip.h"

namespace tfkeep::formats {

inline constexpr std::string_view keras_weights_suffix = ".weights.h5";
inline constexpr std::string_view keras_index_suffix = ".weights.json";
inline constexpr std::string_view keras_archive_suffix = ".keras";
/// In a .keras archive, or in the folder that it unpacks to.
inline constexpr const char* keras_weights_member = "model.weights.h5";

/// PATH of a name "PATH/vars/N", which is how Keras 3 names a layer's variables; otherwise nullopt.
std::optional<std::string_view> keras_layer_of(std::string_view name);

const ZipMember& weights_member_of(const std::vector<ZipMember>& members, const Path& archive);

/// Opens an HDF5 file or a .keras archive, whichever the content is.
std::unique_ptr<TensorSource> open_keras_file(const Path& path);

/// Whether a Keras file can have `tensor` as a dataset, with its dtype.
bool fits_keras_file(const TensorInfo& tensor);

/// An HDF5 file whose size is known before it is written.
class KerasWeights {
 public:
  /// `source` must outlive it, and `tensors` must fit. Errors name `path`.
  KerasWeights(const TensorSource& source, const TensorGroup& tensors, const Path& path);
  KerasWeights(const KerasWeights&) = delete;
  KerasWeights& operator=(const KerasWeights&) = delete;
  ~KerasWeights();

  [[nodiscard]] std::uint64_t size() const;
  void write(const Progress& progress, const std::function<void(Bytes)>& append) const;

 private:
  struct Layout;
  std::unique_ptr<Layout> layout_;
};

}  // namespace tfkeep::formats
