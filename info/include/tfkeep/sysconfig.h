#pragma once

// TensorFlow's `sysconfig`: what this build is, and how to compile against it.

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace tfkeep {

struct BuildInfo {
  std::string version;
  std::string instruction_set;  ///< The one in use on this processor.
  std::size_t threads = 0;
  bool is_cuda_build = false;
  std::vector<std::string> gpus;
};

BuildInfo get_build_info();

struct BuildFlags {
  std::string compile_flags;
  std::string link_flags;
  std::filesystem::path include;
  std::filesystem::path lib;
};

/// For the installation, or the build folder, at `prefix`. Throws NotFound if it has no libraries.
BuildFlags get_build_flags(const std::filesystem::path& prefix);

}  // namespace tfkeep
