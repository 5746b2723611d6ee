#include "kernels/cuda/runtime.cuh"

#include <tfkeep/error.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace tfkeep::kernels::cuda {
namespace {

/// CUDA's default pool returns its memory at every wait, which would make each step allocate anew.
cudaMemPool_t pool_of(Device device) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::lock_guard lock(mutex);
  cudaMemPool_t& pool = pools[device.index()];
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device.index();
    check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
    std::uint64_t kept = std::uint64_t{128} << 20;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
          "set up a memory pool");
  }
  return pool;
}

/// For a destructor, which may run after CUDA has shut down and has no one to tell.
void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  ignore(status);  // Or the next launch would be blamed too.
  throw Error(ErrorCode::Io,
              std::string("CUDA could not ") + action + ": " + cudaGetErrorString(status),
              status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion
                  ? "build with CMAKE_CUDA_ARCHITECTURES=native"
                  : "");
}

DeviceScope::DeviceScope(Device device) {
  int current = 0;
  check(cudaGetDevice(&current), "find the current GPU");
  if (current == device.index()) return;
  check(cudaSetDevice(device.index()), "select a GPU");
  before_ = current;
}

DeviceScope::~DeviceScope() {
  if (before_ >= 0) ignore(cudaSetDevice(before_));
}

Queue::Queue(Device device, const Stream& stream)
    : device_(device), scope_(device), stream_(static_cast<cudaStream_t>(stream.handle())) {
  if (!stream.device().is_cpu() && stream.device() != device) {
    throw Error(ErrorCode::InvalidArgument, "a stream of " + stream.device().to_string() +
                                                " cannot work on " + device.to_string());
  }
}

Queue::~Queue() {
  for (void* memory : borrowed_) {
    if (memory != nullptr) ignore(cudaFreeAsync(memory, stream_));
  }
}

void* Queue::borrow(std::size_t size) {
  void*& memory = borrowed_.emplace_back();
  check(cudaMallocFromPoolAsync(&memory, std::max<std::size_t>(size, 1), pool_of(device_), stream_),
        "allocate scratch memory");
  return memory;
}

const Census& census() {
  static const Census taken = [] {
    Census found{.built = true, .absence = "this machine has no NVIDIA GPU"};
    const cudaError_t status = cudaGetDeviceCount(&found.gpu_count);
    if (status == cudaSuccess) return found;
    ignore(status);
    found.gpu_count = 0;
    int driver_version = 0;
    ignore(cudaDriverGetVersion(&driver_version));
    found.absence =
        driver_version == 0 ? "this machine has no NVIDIA driver" : cudaGetErrorString(status);
    return found;
  }();
  return taken;
}

std::string name_of(Device device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device.index()), "describe a GPU");
  return properties.name;
}

// It waits for the default stream, and that for it, so calls that name no stream are safe beside
// it.
std::shared_ptr<void> create_stream(Device device) {
  const DeviceScope scope(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream), "create a stream");
  return std::shared_ptr<CUstream_st>(stream,
                                      [](cudaStream_t done) { ignore(cudaStreamDestroy(done)); });
}

// cudaFree() waits for queued work, so a tensor may be dropped while a step still uses it.
std::shared_ptr<void> allocate(Device device, std::size_t size) {
  const DeviceScope scope(device);
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<std::size_t>(size, 1)),
        ("allocate " + std::to_string(size) + " bytes").c_str());
  return {memory, [](void* done) { ignore(cudaFree(done)); }};
}

std::shared_ptr<void> allocate_pinned(std::size_t size) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, std::max<std::size_t>(size, 1), cudaHostAllocPortable),
        "allocate pinned memory");
  return {memory, [](void* done) { ignore(cudaFreeHost(done)); }};
}

void start_zeroing(Device device, void* target, std::size_t size, const Stream& stream) {
  const Queue queue(device, stream);
  check(cudaMemsetAsync(target, 0, size, queue.stream()), "zero a tensor");
}

void start_copy(Device device, const void* source, void* target, std::size_t size,
                const Stream& stream) {
  const Queue queue(device, stream);
  check(cudaMemcpyAsync(target, source, size, cudaMemcpyDefault, queue.stream()), "copy a tensor");
}

void wait(Device device, const Stream& stream) {
  const Queue queue(device, stream);
  check(cudaStreamSynchronize(queue.stream()), "finish its work");
}

void wait_for_all_streams(Device device) {
  const DeviceScope scope(device);
  check(cudaDeviceSynchronize(), "finish its work");
}

}  // namespace tfkeep::kernels::cuda
