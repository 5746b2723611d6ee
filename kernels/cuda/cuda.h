#pragma once

// All that the rest of tfkeep asks of CUDA. A build without it has absent.cc in its place.

#include <tfkeep/gpu.h>

#include <cstddef>
#include <memory>
#include <string>

#include "kernels/update/driver.h"

namespace tfkeep::kernels::cuda {

struct Census {
  bool built = false;
  int gpu_count = 0;
  /// Why there is none.
  std::string absence;
};
const Census& census();

// These take a GPU that the census has counted.

std::string name_of(Device device);
std::shared_ptr<void> create_stream(Device device);
std::shared_ptr<void> allocate(Device device, std::size_t size);
std::shared_ptr<void> allocate_pinned(std::size_t size);
void start_zeroing(Device device, void* target, std::size_t size, const Stream& stream);
void start_copy(Device device, const void* source, void* target, std::size_t size,
                const Stream& stream);
void wait(Device device, const Stream& stream);
void wait_for_all_streams(Device device);
std::unique_ptr<Driver> driver(Device device, const Stream& stream);

}  // namespace tfkeep::kernels::cuda
