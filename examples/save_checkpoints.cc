// Run it twice: the second run carries on where the first stopped.

#include <tfkeep/checkpoint_manager.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

int main() try {
  std::vector<float> weights(6);
  std::int64_t step = 0;

  // The checkpoint refers to the program's own memory, and restores into it.
  tfkeep::Checkpoint checkpoint;
  checkpoint.child("model").add("kernel", tfkeep::Tensor::view_of(weights, tfkeep::Shape{2, 3}));
  checkpoint.add("step", tfkeep::Tensor::view_of(std::span(&step, 1), tfkeep::Shape{}));

  tfkeep::CheckpointManager manager(checkpoint, "runs/first", {.max_to_keep = 3, .keep_best = 1});
  manager.restore_or_initialize();
  for (const std::int64_t end = step + 5; step < end;) {
    for (float& weight : weights) weight += 0.5F;
    ++step;
    manager.save({.metric = std::abs(weights[0] - 1)});
  }
  std::cout << "saved step " << step << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
