#pragma once

#include <tfkeep/error.h>
#include <tfkeep/tensor_source.h>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/paths.h"
#include "base/tensor/shard_plan.h"
#include "storage/output_file.h"

namespace tfkeep::formats {

/// The limit that the format's own library sets.
inline constexpr std::uint64_t largest_safetensors_header = 100'000'000;
/// Added to NAME.safetensors, it names the index of a set of shards.
inline constexpr std::string_view safetensors_index_suffix = ".index.json";

/// transformers refuses a file without a "format", and with this one takes the tensors as they are.
inline constexpr std::pair<const char*, const char*> default_safetensors_format{"format", "pt"};

/// The format's name for a dtype, such as "BF16"; nullopt if it has none.
std::optional<std::string_view> safetensors_dtype_name(DType dtype);

/// Whether `head` has the length of a header, and then the start of a JSON object.
inline bool starts_like_safetensors(std::string_view head) {
  constexpr std::size_t json_at = sizeof(std::uint64_t);
  return head.size() > json_at + 1 &&
         load<std::uint64_t>(head.data()) <= largest_safetensors_header && head[json_at] == '{' &&
         std::string_view("\"} \n\r\t").find(head[json_at + 1]) != std::string_view::npos;
}

/// Opens files beside `path` as one checkpoint, which goes by that.
std::unique_ptr<TensorSource> open_safetensors(const Path& path,
                                               const std::vector<std::string>& names);

/// Writes the file `path` if there is one group, and otherwise NAME-00001-of-0000N.safetensors and
/// so on, with their index. Replacing either form removes the other. Every dtype must have a name.
void write_safetensors(const TensorSource& source, const std::vector<TensorGroup>& groups,
                       const Path& path, bool replace, const Progress& progress);
/// The same files, as part of a larger output.
void add_safetensors(const TensorSource& source, const std::vector<TensorGroup>& groups,
                     const Path& path, const storage::AddFile& add, const Progress& progress);

}  // namespace tfkeep::formats
