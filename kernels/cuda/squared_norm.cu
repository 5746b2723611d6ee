// Each block sums a fixed piece of a tensor; then one block for each tensor sums its pieces. With
// no atomics, the order is always the same.

#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.cuh"

namespace tfkeep::kernels::cuda {
namespace {

constexpr std::size_t piece_elements = 16384;

struct Summand {
  Floats floats;
  std::size_t count;
  std::size_t first_block;
  std::size_t blocks;
  bool packed;
};

/// Thread 0 gets the sum.
__device__ double block_sum(double value) {
  using Reduce = cub::BlockReduce<double, block_threads>;
  __shared__ Reduce::TempStorage storage;
  return Reduce(storage).Sum(value);
}

template <class T, bool Mixed>
__device__ double thread_sum(const Summand& tensor, std::size_t begin) {
  constexpr std::size_t size = packet_size<T>;
  constexpr std::size_t stride = block_threads * size;
  double sum = 0;
  const auto add = [&](double value) { sum += value * value; };
  if (tensor.packed && begin + piece_elements <= tensor.count) {
#pragma unroll 4
    for (std::size_t offset = 0; offset < piece_elements; offset += stride) {
      const Packet<T> packet =
          PacketMemory<T, Mixed>::load(tensor.floats, begin + offset + threadIdx.x * size);
      for (const T value : packet.lanes) add(value);
    }
    return sum;
  }
  // The same elements in the same order, so that alignment does not change the sum.
  for (std::size_t offset = 0; offset < piece_elements; offset += stride) {
    const std::size_t first = begin + offset + threadIdx.x * size;
    for (std::size_t at = first; at < first + size && at < tensor.count; ++at)
      add(ScalarMemory<T, Mixed>::load(tensor.floats, at));
  }
  return sum;
}

__global__ __launch_bounds__(block_threads) void sum_pieces(const Summand* tensors, unsigned count,
                                                            double* pieces) {
  const Summand tensor = owner_of(blockIdx.x, tensors, count);
  const std::size_t begin = (blockIdx.x - tensor.first_block) * piece_elements;
  const DType dtype = tensor.floats.dtype;
  const double sum = block_sum(dtype == DType::Float64   ? thread_sum<double, false>(tensor, begin)
                               : dtype == DType::Float32 ? thread_sum<float, false>(tensor, begin)
                                                         : thread_sum<float, true>(tensor, begin));
  if (threadIdx.x == 0) pieces[blockIdx.x] = sum;
}

__global__ __launch_bounds__(block_threads) void sum_tensors(const Summand* tensors,
                                                             const double* pieces, double* sums) {
  const Summand tensor = tensors[blockIdx.x];
  double sum = 0;
  for (std::size_t piece = threadIdx.x; piece < tensor.blocks; piece += block_threads)
    sum += pieces[tensor.first_block + piece];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

}  // namespace

std::vector<double> squared_norms_on(Queue& queue, std::span<const Tensor* const> tensors) {
  std::vector<Summand> summands;
  std::size_t blocks = 0;
  for (const Tensor* tensor : tensors) {
    const Floats floats = floats_of(*tensor);
    summands.push_back({.floats = floats,
                        .count = tensor->element_count(),
                        .first_block = blocks,
                        .blocks = (tensor->element_count() + piece_elements - 1) / piece_elements,
                        .packed = floats.dtype == DType::Float64 ? holds_packets<double>(floats)
                                                                 : holds_packets<float>(floats)});
    blocks += summands.back().blocks;
  }
  std::vector<double> result(tensors.size());
  if (blocks == 0) return result;

  const auto count = static_cast<unsigned>(tensors.size());
  const Summand* table = queue.upload<Summand>(summands);
  auto* pieces = static_cast<double*>(queue.borrow((blocks + count) * sizeof(double)));
  double* sums = pieces + blocks;
  sum_pieces<<<static_cast<unsigned>(blocks), block_threads, 0, queue.stream()>>>(table, count,
                                                                                  pieces);
  check(cudaGetLastError(), "launch a norm");
  sum_tensors<<<count, block_threads, 0, queue.stream()>>>(table, pieces, sums);
  check(cudaGetLastError(), "launch a norm");
  check(cudaMemcpyAsync(result.data(), sums, count * sizeof(double), cudaMemcpyDeviceToHost,
                        queue.stream()),
        "fetch a norm");
  check(cudaStreamSynchronize(queue.stream()), "compute a norm");
  return result;
}

}  // namespace tfkeep::kernels::cuda
