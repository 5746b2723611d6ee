#pragma once

#include <string>
#include <string_view>

namespace tfkeep {

/// Where a tensor's elements lie. The default is the CPU. Naming a GPU costs nothing; putting a
/// tensor on one takes <tfkeep/gpu.h>.
class Device {
 public:
  Device() = default;
  static Device cpu() noexcept { return {}; }
  /// Throws InvalidArgument for a negative index.
  static Device cuda(int index = 0);
  /// From "cpu", "cuda" or "cuda:1". Throws InvalidArgument.
  static Device parse(std::string_view name);

  [[nodiscard]] bool is_cpu() const noexcept { return index_ < 0; }
  /// The GPU's number; -1 for the CPU.
  [[nodiscard]] int index() const noexcept { return index_; }
  /// "cpu" or "cuda:0".
  [[nodiscard]] std::string to_string() const;

  bool operator==(const Device&) const = default;

 private:
  int index_ = -1;
};

}  // namespace tfkeep
