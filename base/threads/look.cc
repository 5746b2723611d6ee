#include "base/threads/look.h"

#include <utility>

namespace tfkeep::inline base {
namespace {

constinit thread_local Look* current_look = nullptr;

}  // namespace

Look::Look() noexcept : Look(current_look != nullptr ? current_look : this) {}

Look::Look(Look* shared) noexcept : outer_(std::exchange(current_look, shared)) {}

Look::~Look() { current_look = outer_; }

Look* Look::current() noexcept { return current_look; }

void Look::again() noexcept {
  if (current_look == nullptr) return;
  const std::lock_guard lock(current_look->mutex_);
  current_look->memory_.reset();
}

}  // namespace tfkeep::inline base
