#include "tensor_bundle/folder/freshness.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <new>

#include "base/clock.h"

namespace tfkeep::tensor_bundle {
namespace {

struct SaveTime {
  std::atomic<std::uint64_t> name;
  std::atomic<std::int64_t> as_of;
};
/// Indexed by the hash of a name. Of two names that collide, the later one takes the place.
using SaveTimes = std::array<SaveTime, 4096>;

SaveTimes& shared_save_times() {
  static SaveTimes& times = *[] {
    void* const zeros =
        mmap(nullptr, sizeof(SaveTimes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED) throw std::bad_alloc();
    return static_cast<SaveTimes*>(zeros);
  }();
  return times;
}

SaveTime& save_time_of(std::uint64_t name) {
  return shared_save_times()[name % std::tuple_size_v<SaveTimes>];
}

}  // namespace

OutdatedCopy::OutdatedCopy(const Path& stem)
    : Error(ErrorCode::InvalidArgument, Location{stem},
            "this forked process has its parent's values from before the parent's last save, so "
            "they were not saved",
            "save only from the process that trains") {}

void Freshness::start_sharing() { shared_save_times(); }

Freshness::Freshness(const Path& stem, std::optional<std::int64_t> as_of)
    : name_(hash_value(stem.lexically_normal())),
      is_copy_(as_of.has_value()),
      as_of_(as_of.value_or(nanoseconds_now<std::chrono::steady_clock>())) {}

bool Freshness::is_outdated() const noexcept {
  const SaveTime& saved = save_time_of(name_);
  return is_copy_ && saved.name == name_ && saved.as_of > as_of_;
}

void Freshness::announce() const noexcept {
  SaveTime& saved = save_time_of(name_);
  if (saved.name.exchange(name_) != name_) saved.as_of = as_of_;
  for (std::int64_t known = saved.as_of; known < as_of_;) {
    if (saved.as_of.compare_exchange_weak(known, as_of_)) break;
  }
}

}  // namespace tfkeep::tensor_bundle
