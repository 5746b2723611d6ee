#pragma once

#include <tfkeep/runtime.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tfkeep {

/// What is sound in an event file, and what is not.
struct EventFileCheck {
  struct Fault {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::string cause;
  };

  [[nodiscard]] bool is_sound() const noexcept { return fault_count == 0; }

  std::filesystem::path path;
  std::uint64_t events = 0;  ///< That are intact.
  std::uint64_t fault_count = 0;
  std::vector<Fault> faults;  ///< The first thousand or so, by offset.
  /// Of a last record that is cut short. A writer may yet finish it, so it is no fault.
  std::uint64_t unfinished_bytes = 0;
  std::uint64_t lost_bytes = 0;  ///< In the faults and the unfinished record.
};

/// Checks every byte of the event files in log folders, and that TensorBoard can read each event.
/// Throws only if a file cannot be found or read.
std::vector<EventFileCheck> verify_log(const std::vector<std::filesystem::path>& paths,
                                       const Progress& progress = {});

/// Copies the intact events of a log folder to a new folder, under the same names and with the
/// projector's and the profiler's files; or those of one file to a new file, which must have a name
/// that TensorBoard reads.
std::vector<EventFileCheck> repair_log(const std::filesystem::path& input,
                                       const std::filesystem::path& output, bool replace = false,
                                       const Progress& progress = {});

}  // namespace tfkeep
