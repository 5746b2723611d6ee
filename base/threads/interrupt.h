#pragma once

#include <atomic>

namespace tfkeep::inline base {

/// The flag of this thread's InterruptScope, for a thread that works in its place; or null.
const std::atomic<bool>* interrupt_flag() noexcept;

}  // namespace tfkeep::inline base
