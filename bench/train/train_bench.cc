// train_bench step|sparse|ragged INPUTS OUTPUT: prints the best time of that work, in seconds, and
// saves its first result for the check.

#include <fmt/core.h>
#include <tfkeep/embedding.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/tensor_files.h>

#include <cstdio>
#include <string>

#include "bench/kernels/timing.h"

namespace tfkeep {
namespace {

double time_step(const NamedTensors& inputs, Tensor& result) {
  std::vector<Tensor> weights;
  std::vector<Gradient> gradients;
  for (const auto& [name, tensor] : inputs) {
    weights.push_back(tensor);
    gradients.emplace_back(tensor.clone());
  }
  optimizers::Adam adam({.global_clipnorm = 1, .use_ema = true},
                        {.loss_scale = LossScale::fixed(1024)});
  adam.apply_gradients(gradients, weights);
  result = weights.back().clone();
  return bench::best_seconds([&] { adam.apply_gradients(gradients); }, 0.5);
}

double time_lookup(const std::string& layout, const NamedTensors& inputs, Tensor& result) {
  const Variable table = inputs.at("table");
  const std::int64_t batch = inputs.at("row_splits").shape()[0] - 1;
  const SparseIds sparse{inputs.at("indices"), inputs.at("ids"), {batch, 1000}};
  const RaggedIds ragged{inputs.at("row_splits"), inputs.at("ids")};
  return bench::best_seconds([&] {
    result = layout == "sparse" ? safe_embedding_lookup_sparse(table, sparse)
                                : safe_embedding_lookup_sparse(table, ragged);
  });
}

}  // namespace
}  // namespace tfkeep

int main(int /*count*/, char** words) try {
  using namespace tfkeep;
  const std::string work = words[1];
  const NamedTensors inputs = open_tensors(words[2])->read_all();
  Tensor result;
  fmt::print("{}\n",
             work == "step" ? time_step(inputs, result) : time_lookup(work, inputs, result));
  save_tensors(source_of({{"result", result}}), words[3], {.replace = true});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
