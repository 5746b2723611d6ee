#pragma once

#include <tfkeep/tensor_source.h>

#include <functional>
#include <string>
#include <vector>

#include "base/paths.h"
#include "storage/output_file.h"

namespace tfkeep::checkpoints {

/// A model folder: new weights, with the other files of the folder that the old ones lie in.
class ModelFolderOutput {
 public:
  /// Only looks. `source` must outlive it.
  ModelFolderOutput(const TensorSource& source, Path folder);

  /// Such as FOLDER/model.safetensors.
  [[nodiscard]] const Path& weights() const noexcept { return weights_; }
  /// What the user should know.
  [[nodiscard]] std::vector<std::string> notes() const;

  using AddWeights =
      std::function<void(const TensorSource&, bool may_shard, const storage::AddFile&)>;
  /// `tensors` are the source's, as the format can hold them.
  void write(const std::shared_ptr<const TensorSource>& tensors, bool replace,
             const AddWeights& add_weights) const;

 private:
  void sort_entry(const std::string& name);
  void add_other_file(const Path& from, const Path& name, storage::OutputFile file) const;

  const TensorSource& source_;
  Path folder_;
  Path weights_;
  Path input_;  ///< Empty unless the source is a model folder's.
  std::vector<Path> carried_;
  std::vector<std::string> left_out_;
  std::vector<std::string> unchanged_weights_;
};

}  // namespace tfkeep::checkpoints
