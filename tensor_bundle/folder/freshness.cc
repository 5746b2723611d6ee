#include "tensor_bundle/folder/freshness.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <new>

#include "base/clock.h"

namespace tfkeep::tensor_bundle {
namespace {

struct Note {
  std::atomic<std::uint64_t> name;
  std::atomic<std::int64_t> as_of;
};
/// By the hash of the name. Of two names with one place, the last keeps it.
using Notes = std::array<Note, 4096>;

Notes& shared_notes() {
  static Notes& notes = *[] {
    void* const zeros =
        mmap(nullptr, sizeof(Notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED) throw std::bad_alloc();
    return static_cast<Notes*>(zeros);
  }();
  return notes;
}

Note& note_for(std::uint64_t name) { return shared_notes()[name % std::tuple_size_v<Notes>]; }

}  // namespace

OutdatedCopy::OutdatedCopy(const Path& stem)
    : Error(ErrorCode::InvalidArgument, Location{stem},
            "this forked process has its parent's values from before the parent's last save, so "
            "they were not saved",
            "save only from the process that trains") {}

void Freshness::start_sharing() { shared_notes(); }

Freshness::Freshness(const Path& stem, std::optional<std::int64_t> as_of)
    : name_(hash_value(stem.lexically_normal())),
      is_copy_(as_of.has_value()),
      as_of_(as_of.value_or(nanoseconds_now<std::chrono::steady_clock>())) {}

bool Freshness::is_outdated() const noexcept {
  const Note& note = note_for(name_);
  return is_copy_ && note.name == name_ && note.as_of > as_of_;
}

void Freshness::announce() const noexcept {
  Note& note = note_for(name_);
  if (note.name.exchange(name_) != name_) note.as_of = as_of_;
  for (std::int64_t known = note.as_of; known < as_of_;) {
    if (note.as_of.compare_exchange_weak(known, as_of_)) break;
  }
}

}  // namespace tfkeep::tensor_bundle
