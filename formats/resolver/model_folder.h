#pragma once

// A folder that is one model, as Hugging Face's libraries and Keras save it: weights under a
// standard name, beside a configuration and perhaps a trainer's state.

#include <tfkeep/dtype.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::formats {

inline constexpr const char* model_config_name = "config.json";

/// For standard weights, or their index or a shard: the name under which the same library loads
/// what tfkeep writes, such as "model.safetensors" for "pytorch_model.bin". Otherwise empty.
std::string_view written_weights_name(const Path& file);

/// Whether standard weights are named as those of one precision, as in "model.fp16.safetensors".
bool is_variant(const Path& file);

/// The subfolders in which Sentence Transformers keeps the further layers of a model.
std::vector<std::string> listed_modules(const Path& folder);

/// Whether a file of this name makes a model of the standard weights beside it.
bool describes_a_model(std::string_view name);

/// Such as "optimizer.pt".
bool is_trainer_file(std::string_view name);

/// Removes from the `checkpoints` of a folder with these `names` the trainer's files, and all
/// copies of the standard weights but the one that their library loads.
void drop_side_files(const std::vector<std::string>& names, std::set<Path>& checkpoints);

/// The standard weights among a folder's `checkpoints`, if a file beside them describes a model.
std::optional<Path> model_weights_among(const std::vector<Path>& checkpoints);

/// What the trainer's state beside standard weights says.
std::optional<std::int64_t> trainer_step(const Path& weights);

/// The text of a config.json that says truly which dtype its weights have. `main` is what most of
/// them have. A part's own entry stays if it is among those `present`.
std::string with_dtype(const Path& config, DType main, const std::set<DType>& present);

}  // namespace tfkeep::formats
