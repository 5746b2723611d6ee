#pragma once

#include <tfkeep/tensor_source.h>

#include <optional>
#include <string_view>

#include "base/paths.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::formats {

/// Where safetensors, and tfkeep's .npz and Keras files, keep text that is not a tensor.
inline constexpr std::string_view metadata_key = "__metadata__";

/// Far more than these formats use. Each level would cost a parser about 100 bytes for one.
inline constexpr int deepest_json_document = 64;
bool nests_too_deeply(std::string_view json);

/// nullopt unless `json` is an object of strings.
std::optional<Metadata> parse_metadata(std::string_view json);

void write_metadata(JsonWriter& json, const Metadata& metadata);
std::string metadata_text(const Metadata& metadata);
/// Not if it is only the entry that every safetensors file gets.
bool is_worth_keeping(const Metadata& metadata);

/// Throws Unsupported if a format that names its tensors in UTF-8 text cannot take this name.
void require_text_name(const TensorInfo& tensor, const Path& path);

}  // namespace tfkeep::formats
