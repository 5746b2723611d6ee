#include <tfkeep/checkpoint.h>

#include <fmt/format.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/trace.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/local_path.h"
#include "base/parallel.h"
#include "base/tensor_stream.h"
#include "base/text.h"
#include "tensor_bundle/checkpoint_files.h"
#include "tensor_bundle/state_file.h"
#include "tensor_bundle/tracked_objects.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

std::string first_few(std::string_view title, const std::vector<std::string>& items) {
  constexpr std::size_t most = 5;
  if (items.empty()) return {};
  const std::span shown(items.data(), std::min(items.size(), most));
  return fmt::format(". {}: {}{}", title, fmt::join(shown, ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

void refuse_if_any(const std::string& faults) {
  if (!faults.empty())
    throw Error(ErrorCode::InvalidArgument, "the checkpoint does not fit the program" + faults);
}

/// Gives each variable memory of its own, copying on all cores.
void detach(NamedVariables& variables) {
  const TraceSpan span("tfkeep snapshot");
  constexpr std::size_t step = std::size_t{1} << 20;
  struct Copy {
    Tensor from;
    Tensor to;
  };
  std::vector<Copy> copies;
  for (auto& [name, variable] : variables) {
    std::vector<Variable::Part> parts = variable.parts();
    for (Variable::Part& part : parts) {
      const Tensor from =
          std::exchange(part.tensor, Tensor::uninitialized(variable.dtype(), part.tensor.shape()));
      for (std::size_t first = 0; first < from.element_count(); first += step) {
        const std::size_t count = std::min(step, from.element_count() - first);
        copies.push_back({from.flat_range(first, count), part.tensor.flat_range(first, count)});
      }
    }
    variable = Variable(variable.shape(), std::move(parts));
  }
  parallel_for(copies.size(), thread_count(), [&](std::size_t index, std::size_t) {
    copy_elements(copies[index].from, 0, copies[index].to, 0, copies[index].to.element_count());
  });
}

}  // namespace

Trackable& Trackable::make_node() { return *owned_.emplace_back(std::make_unique<Trackable>()); }

void Trackable::remove_all() {
  children_.clear();
  slots_.clear();
  owned_.clear();
}

void Trackable::link(const std::string& name, Trackable& shared) {
  if (name.empty() || !is_utf8(name)) {
    throw Error(ErrorCode::InvalidArgument, "an object cannot be named " + quote(name),
                "TensorFlow needs UTF-8 text");
  }
  if (!children_.emplace(name, &shared).second) {
    throw Error(ErrorCode::InvalidArgument, "this object already has a child named " + quote(name));
  }
}

Trackable& Trackable::child(const std::string& name) {
  if (!children_.contains(name)) link(name, make_node());
  return *children_[name];
}

Trackable& Trackable::add(const std::string& name, Variable variable, std::string own_name) {
  Trackable& node = make_node();
  node.variable_ = std::move(variable);
  node.own_name_ = std::move(own_name);
  link(name, node);
  return node;
}

Trackable& Trackable::add_mirrored(const std::string& name, Variable copy, Mirror mirror,
                                   std::string own_name) {
  Trackable& node = add(name, std::move(copy), std::move(own_name));
  node.mirror_ = std::move(mirror);
  return node;
}

std::map<const void*, Trackable*> Trackable::variables_by_address() {
  std::map<const void*, Trackable*> nodes;
  if (variable_) nodes[mirror_ ? mirror_->original : variable_->parts()[0].tensor.address()] = this;
  for (const auto& node : owned_) nodes.merge(node->variables_by_address());
  return nodes;
}

Trackable& Trackable::add_state(const std::string& name, std::function<std::string()> serialize,
                                std::function<void(std::string_view)> deserialize) {
  Trackable& node = make_node();
  node.serialize_ = std::move(serialize);
  node.deserialize_ = std::move(deserialize);
  link(name, node);
  return node;
}

void Trackable::add_slot(const Trackable& variable, const std::string& name, Variable slot,
                         std::string own_name) {
  Trackable& node = make_node();
  node.variable_ = std::move(slot);
  node.own_name_ = std::move(own_name);
  slots_.push_back({&variable, name, &node});
}

void RestoreReport::assert_existing_objects_matched() const {
  refuse_if_any(first_few("Missing", missing) + first_few("Mismatched", mismatched));
}

void RestoreReport::assert_consumed() const {
  assert_existing_objects_matched();
  refuse_if_any(first_few("Unused", unused));
}

Checkpoint::Checkpoint() { clear(); }

void Checkpoint::clear() {
  remove_all();
  add(save_counter_name, Tensor::view_of(std::span(&save_counter_, 1), Shape{}));
}

Checkpoint::~Checkpoint() {
  try {
    sync();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tfkeep: the last checkpoint was not saved: %s\n", error.what());
  }
}

void Checkpoint::sync() {
  if (!writing_.valid()) return;
  if (writing_process_ == getpid()) return writing_.get();
  // A forked child lacks the writing thread, for which even the future's destructor would wait.
  static auto& abandoned = *new std::vector<std::future<void>>;
  abandoned.push_back(std::move(writing_));
}

bool Checkpoint::has_finished_writing() const {
  return !writing_.valid() || writing_process_ != getpid() ||
         writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Checkpoint::write(const Path& prefix, const CheckpointOptions& options) {
  sync();
  NamedVariables values = TrackedObjects(*this).values();
  if (options.async) detach(values);
  // The program may change its folder while a thread writes.
  auto work = [prefix = options.async ? anchored(prefix) : prefix, options,
               values = std::move(values)]() mutable {
    // The future keeps this function, and should not keep the snapshot too.
    save_together(prefix, std::exchange(values, {}), options.worker.value_or(Worker{}),
                  options.save);
    for (const auto& callback : options.write_callbacks) callback(prefix);
  };
  if (!options.async) return work();
  writing_process_ = getpid();
  writing_ = std::async(std::launch::async, std::move(work));
}

Path Checkpoint::save_numbered(const Path& prefix, std::optional<std::int64_t> number,
                               CheckpointOptions options, Record record) {
  sync();
  const std::int64_t before = save_counter_;
  const auto present = numbered_checkpoints(prefix);
  save_counter_ =
      (number || present.empty() ? before : std::max(before, present.rbegin()->first)) + 1;
  Path numbered = fmt::format("{}-{}", prefix.native(), number.value_or(save_counter_));
  options.write_callbacks.insert(options.write_callbacks.begin(), std::move(record));
  try {
    write(numbered, options);
  } catch (...) {
    save_counter_ = before;
    throw;
  }
  return numbered;
}

Path Checkpoint::save(const Path& prefix, const CheckpointOptions& options) {
  return save_numbered(prefix, std::nullopt, options, [](const Path& saved) {
    const Path folder = folder_of(saved);
    write_checkpoint_state(folder, {.latest = saved, .all = {{saved}}}, FolderLock(folder));
  });
}

RestoreReport Checkpoint::restore(const Path& path, const CheckpointOptions& options) {
  sync();
  return TrackedObjects(*this).restore(*load_checkpoint(path), options);
}

}  // namespace tfkeep
