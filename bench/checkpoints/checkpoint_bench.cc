// checkpoint_bench PREFIX [COPY]: prints the best time, in seconds, to load PREFIX into new
// tensors, or else to save them durably as COPY.

#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>

#include <cstdio>

#include "bench/checkpoints/best_time.h"

int main(int count, char** words) try {
  using tfkeep::bench::best_time;
  tfkeep::NamedTensors tensors;
  const auto load = [&] { tensors = tfkeep::load_checkpoint(words[1])->read_all(); };
  if (count == 2) {
    fmt::print("{}\n", best_time(load, [&] { tensors.clear(); }));
    return 0;
  }
  load();
  const tfkeep::NamedVariables variables(tensors.begin(), tensors.end());
  const std::filesystem::path copy = words[2];
  fmt::print("{}\n", best_time([&] { tfkeep::save_checkpoint(copy, variables); },
                               [&] { remove_all(copy.parent_path()); }));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
