#pragma once

#include <filesystem>

namespace tfkeep {

/// A web address may hold a login or a signed query, which no message or file should show. This
/// returns a path that stands for it in this process, such as "https://host#1f2e3d4c/model.npz".
/// Names made from that path are asked for with the same secrets. Any other path is returned as it
/// is.
std::filesystem::path hide_secrets(const std::filesystem::path& url);

}  // namespace tfkeep
