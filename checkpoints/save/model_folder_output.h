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

  void write(bool replace, const std::function<void(const storage::AddFile&)>& add_weights) const;

 private:
  void sort_entry(const std::string& name);
  void add_other_file(const Path& name, storage::OutputFile file) const;

  const TensorSource& source_;
  Path folder_;
  Path weights_;
  Path input_;  ///< Empty unless the source is a model folder's.
  std::vector<Path> carried_;
  std::vector<std::string> left_out_;
};

}  // namespace tfkeep::checkpoints
