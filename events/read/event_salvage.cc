#include "events/read/event_salvage.h"

#include <tfkeep/record_salvage.h>

#include <algorithm>
#include <cmath>

#include "events/read/event_decoder.h"
#include "events/write/event_encoder.h"
#include "formats/record/record_frame.h"

namespace tfkeep::events {
namespace {

/// Throws if TensorBoard would stop at this value, or fail to serve it.
void check_value(const LogValue& value) {
  checked_utf8(value.tag, "the tag");
  if (std::isnan(value.wall_time)) throw Error(ErrorCode::Corrupt, "an event's wall time is NaN");
  if (value.has_number) return;
  try {
    std::ignore = value.tensor();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
  }
}

}  // namespace

EventFileCheck salvage_events(std::shared_ptr<File> file, const std::function<void(Bytes)>& keep,
                              const Progress& progress) {
  EventFileCheck check{.path = file->path()};
  EventDecoder decoder;
  std::uint64_t intact_bytes = 0;
  const auto judge = [&](Bytes payload) {
    const std::uint64_t size = payload.size() + formats::frame_overhead;
    const std::uint64_t offset = std::exchange(intact_bytes, intact_bytes + size);
    try {
      decoder.decode(payload, check_value);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted) throw;
      check.lost_bytes += size;
      if (++check.fault_count <= SalvageReport::most_listed) {
        check.faults.push_back({offset, size, error.cause()});
      }
      return;
    }
    ++check.events;
    if (keep) keep(payload);
  };
  const SalvageReport report = salvage_records(std::move(file), judge, progress);

  // So far the offsets count only intact records.
  for (EventFileCheck::Fault& fault : check.faults) {
    for (const auto& damage : report.damage) {
      if (damage.offset <= fault.offset) fault.offset += damage.size;
    }
  }
  check.lost_bytes += report.skipped_bytes;
  check.fault_count += report.damage_count;
  for (const auto& damage : report.damage) {
    if (damage.is_unfinished_tail && damage.size > 0) {
      check.unfinished_bytes = damage.size;
      --check.fault_count;
    } else {
      check.faults.push_back({damage.offset, damage.size, damage.cause});
    }
  }
  std::ranges::sort(check.faults, {}, &EventFileCheck::Fault::offset);
  return check;
}

}  // namespace tfkeep::events
