// The CUDA interface of a build without CUDA.

#include <tfkeep/error.h>

#include "kernels/cuda/cuda.h"

namespace tfkeep::kernels::cuda {
namespace {

[[noreturn]] void absent() { throw Error(ErrorCode::Unsupported, census().absence); }

}  // namespace

const Census& census() {
  static const Census none{.absence = "this tfkeep was built without CUDA"};
  return none;
}

std::string name_of(Device) { absent(); }
std::shared_ptr<void> create_stream(Device) { absent(); }
std::shared_ptr<void> allocate(Device, std::size_t) { absent(); }
std::shared_ptr<void> allocate_pinned(std::size_t) { absent(); }
void start_zeroing(Device, void*, std::size_t, const Stream&) { absent(); }
void start_copy(Device, const void*, void*, std::size_t, const Stream&) { absent(); }
void wait(Device, const Stream&) { absent(); }
void wait_for_all_streams(Device) { absent(); }
std::unique_ptr<Driver> driver(Device, const Stream&) { absent(); }

}  // namespace tfkeep::kernels::cuda
