// The C++ side of the tests in which TensorFlow takes turns with the library.

#include <fmt/format.h>
#include <tfkeep/checkpoint_manager.h>

#include <cstdio>
#include <string>
#include <vector>

#include "tests/tensor_bundle/power_loss.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using Path = std::filesystem::path;

/// Has the objects of build_program() in test_library.py.
void objects(const std::string& verb, const Path& path) {
  const Tensor kernel = counting({2, 3}, 1);
  const Tensor moment = counting({2, 3}, 20);
  const Tensor odd = counting({1}, 30);
  const Variable table({4, 2}, {{{0, 0}, counting({3, 2})}, {{3, 0}, counting({1, 2}, 6)}});
  std::string position = "epoch 3";

  Checkpoint checkpoint;
  Trackable& model = checkpoint.child("model");
  Trackable& weight = model.child("layers").child("0").add("kernel", kernel);
  model.link("tied", weight);
  model.child("named").add("a/b.c", odd);
  model.add("table", table);
  checkpoint.child("optimizer").add_slot(weight, "momentum", moment);
  checkpoint.child("optimizer").add("iter", Tensor::scalar(std::int64_t{9}));
  checkpoint.add_state(
      "reader", [&] { return position; }, [&](std::string_view saved) { position = saved; });

  if (verb == "save") {
    checkpoint.save(path);
    return;
  }
  checkpoint.restore(path).assert_consumed();
  for (const Tensor& tensor : {kernel, moment, odd, table.parts()[1].tensor})
    fmt::print("{}\n", fmt::join(floats_of(tensor), " "));
  fmt::print("{}\n{}\n", position, checkpoint.save_counter());
}

void manage(const Path& folder, int saves) {
  std::int64_t step = 0;
  Checkpoint checkpoint;
  checkpoint.add("step", Tensor::view_of(std::span(&step, 1), Shape{}));
  CheckpointManager manager(checkpoint, folder, {.max_to_keep = 3, .keep_best = 1});
  manager.restore_or_initialize();
  for (int save = 0; save < saves; ++save) {
    ++step;
    manager.save({.metric = step});
  }
}

void work(const Path& prefix, std::int64_t worker, std::int64_t workers) {
  NamedVariables share{
      {"table", Variable({2 * workers, 3},
                         {{{2 * worker, 0}, counting({2, 3}, static_cast<float>(6 * worker))}})}};
  if (worker == 1) share.clear();  // A worker may have nothing to save.
  if (worker == 2) share.emplace("only_here", Tensor::scalar("text"));
  if (worker == 0) share.at("table") = Variable({2 * workers, 3}, {{{0, 0}, counting({4, 3})}});
  save_checkpoint(part_prefix(prefix, worker, workers), share, {.bundle = {.partial = true}});
}

void merge(const Path& prefix, std::size_t workers) {
  std::vector<Path> parts;
  parts.reserve(workers);
  for (std::size_t worker = 0; worker < workers; ++worker)
    parts.push_back(part_prefix(prefix, worker, workers));
  merge_bundles(parts, prefix);
}

/// Lays out, each in a folder of its own, what a power loss could leave of a replaced checkpoint.
void crash(const Path& folder) {
  const auto save = [&](float first) {
    save_checkpoint(folder / "live/c", {{"a", counting({2}, first)}, {"b", counting({2}, first)}},
                    {.shard_count = 2});
  };
  save(1);
  int number = 0;
  for (const FolderState& state : crash_states_of(folder / "live", [&] { save(2); }).during)
    lay_out(state, folder / std::to_string(number++));
}

}  // namespace
}  // namespace tfkeep::test

int main(int count, char** words) try {
  using namespace tfkeep::test;
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::string& verb = arguments.at(0);
  const auto number = [&](std::size_t index) { return std::stoi(arguments.at(index)); };
  if (verb == "save" || verb == "restore") objects(verb, arguments.at(1));
  if (verb == "manage") manage(arguments.at(1), number(2));
  if (verb == "work") work(arguments.at(1), number(2), number(3));
  if (verb == "merge") merge(arguments.at(1), number(2));
  if (verb == "crash") crash(arguments.at(1));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
