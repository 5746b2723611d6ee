#include <tfkeep/checkpoint.h>

#include <fmt/format.h>
#include <tfkeep/checkpoint_reader.h>

#include <algorithm>

#include "base/require.h"
#include "tensor_bundle/objects/checkpoint_call.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

std::string first_few(std::string_view title, const std::vector<std::string>& items) {
  constexpr std::size_t most = 5;
  if (items.empty()) return {};
  const std::span shown(items.data(), std::min(items.size(), most));
  return fmt::format(". {}: {}{}", title, fmt::join(shown, ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

void refuse_if_any(const std::string& faults) {
  if (!faults.empty()) refuse("the checkpoint does not fit the program" + faults);
}

}  // namespace

void RestoreReport::assert_existing_objects_matched() const {
  refuse_if_any(first_few("Missing", missing) + first_few("Mismatched", mismatched));
}

void RestoreReport::assert_consumed() const {
  assert_existing_objects_matched();
  refuse_if_any(first_few("Unused", unused));
}

Checkpoint::Checkpoint() : state_(std::make_unique<State>()) { clear(); }

Checkpoint::~Checkpoint() = default;

void Checkpoint::clear() {
  const Call call(*this);
  remove_all();
  add(save_counter_name, state_->restored_counter);
}

void Checkpoint::sync() { Call(*this).sync(); }

std::int64_t Checkpoint::save_counter() const { return state_->progress.counter; }

void Checkpoint::write(const Path& prefix, const CheckpointOptions& options) {
  Call(*this).save({.path = prefix, .options = options});
}

Path Checkpoint::save(const Path& prefix, const CheckpointOptions& options) {
  return Call(*this).save({.path = prefix, .options = options, .is_numbered = true});
}

RestoreReport Checkpoint::restore(const Path& path, const CheckpointOptions& options) {
  Call call(*this, Call::Handlers::Wait);
  call.sync();
  return call.restore(*load_checkpoint(path), options);
}

}  // namespace tfkeep
