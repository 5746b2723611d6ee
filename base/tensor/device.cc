#include <tfkeep/device.h>

#include <charconv>

#include "base/require.h"
#include "base/text.h"

namespace tfkeep {

Device Device::cuda(int index) {
  if (index < 0) refuse("a GPU's number cannot be negative");
  Device device;
  device.index_ = index;
  return device;
}

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), index);
    if (error == std::errc{} && end == name.end()) return cuda(index);
  }
  refuse(quote(name) + " is not a device", "use cpu, cuda or cuda:NUMBER");
}

std::string Device::to_string() const {
  return is_cpu() ? "cpu" : "cuda:" + std::to_string(index_);
}

}  // namespace tfkeep
