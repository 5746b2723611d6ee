#include <tfkeep/sysconfig.h>

#include <tfkeep/error.h>
#include <tfkeep/gpu.h>
#include <tfkeep/runtime.h>

#include <map>
#include <sstream>

#include "base/simd.h"
#include "storage/store.h"

namespace tfkeep {

BuildInfo get_build_info() {
  BuildInfo info{std::string(version()), std::string(simd_target_name(simd_target())),
                 thread_count(), is_built_with_cuda()};
  for (int index = 0; index < gpu_count(); ++index) info.gpus.push_back(gpu_device_name(index));
  return info;
}

// The flags stand once, in the file that pkg-config reads.
BuildFlags get_build_flags(const Path& prefix) {
  const Path lib = prefix / TFKEEP_LIBDIR;
  if (!storage::is_file(lib / "pkgconfig/tfkeep.pc") ||
      !storage::is_file(lib / "libtfkeep_training.a")) {
    throw Error(
        ErrorCode::NotFound, Location{prefix}, "tfkeep's C++ libraries are not here",
        "in a checkout, run `cmake --build build`, and then `cmake --install build` if you like");
  }
  BuildFlags flags{.include = prefix / "include", .lib = lib};
  const std::map<std::string, std::string> variables{{"${libdir}", lib},
                                                     {"${includedir}", flags.include}};
  std::istringstream lines(storage::read_file(lib / "pkgconfig/tfkeep.pc", 1 << 20));
  for (std::string line; std::getline(lines, line);) {
    for (const auto& [name, value] : variables) {
      if (const std::size_t at = line.find(name); at != std::string::npos)
        line.replace(at, name.size(), value);
    }
    if (line.starts_with("Cflags: ")) flags.compile_flags = line.substr(line.find(' ') + 1);
    if (line.starts_with("Libs: ")) flags.link_flags = line.substr(line.find(' ') + 1);
  }
  return flags;
}

}  // namespace tfkeep
