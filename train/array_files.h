#pragma once

#include <filesystem>
#include <vector>

namespace tfkeep {

/// The .npz and safetensors files in a folder; a sharded set appears once, as its index.
std::vector<std::filesystem::path> array_files_in(const std::filesystem::path& folder);

}  // namespace tfkeep
