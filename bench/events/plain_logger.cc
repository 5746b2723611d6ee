#include "bench/events/plain_logger.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>

#include "base/clock.h"
#include "event.pb.h"

namespace tfkeep::bench {
namespace {

constexpr auto crc_table = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78U : 0);
    table[byte] = crc;
  }
  return table;
}();

std::uint32_t masked_crc(const void* data, std::size_t size) {
  std::uint32_t crc = ~0U;
  for (const std::uint8_t byte : std::span(static_cast<const std::uint8_t*>(data), size)) {
    crc = crc_table[(crc ^ byte) & 0xff] ^ (crc >> 8);
  }
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

}  // namespace

PlainLogger::PlainLogger(const std::filesystem::path& folder) : limits_{0, DBL_MAX, -DBL_MAX} {
  for (double limit = 1e-12; limit < 1e20;) {
    limits_.insert(limits_.end(), {-limit, limit});
    limit *= 1.1;
  }
  std::ranges::sort(limits_);
  create_directories(folder);
  file_.open(folder / "events.out.tfevents.plain", std::ios::binary);
  Event event;
  event.set_file_version("brain.Event:2");
  write(event, 0);
}

void PlainLogger::add_scalar(const std::string& tag, float value, std::int64_t step) {
  Event event;
  Value* const entry = event.mutable_summary()->add_values();
  entry->set_tag(tag);
  entry->set_number(value);
  write(event, step);
}

void PlainLogger::add_histogram(const std::string& tag, std::span<const float> values,
                                std::int64_t step) {
  std::vector<std::uint64_t> counts(limits_.size());
  double least = DBL_MAX, greatest = -DBL_MAX, sum = 0, squares = 0;
  for (const double value : values) {
    ++counts[static_cast<std::size_t>(std::ranges::upper_bound(limits_, value) - limits_.begin())];
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    sum += value;
    squares += value * value;
  }
  Event event;
  Value* const entry = event.mutable_summary()->add_values();
  entry->set_tag(tag);
  Counts* const histogram = entry->mutable_histogram();
  histogram->set_least(least);
  histogram->set_greatest(greatest);
  histogram->set_total(static_cast<double>(values.size()));
  histogram->set_sum(sum);
  histogram->set_sum_of_squares(squares);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    histogram->add_limits(limits_[i]);
    histogram->add_counts(static_cast<double>(counts[i]));
  }
  write(event, step);
}

void PlainLogger::write(Event& event, std::int64_t step) {
  event.set_wall_time(unix_seconds_now());
  event.set_step(step);
  const std::string payload = event.SerializeAsString();
  const std::uint64_t size = payload.size();
  const std::uint32_t size_crc = masked_crc(&size, sizeof size);
  const std::uint32_t payload_crc = masked_crc(payload.data(), size);
  const std::lock_guard lock(mutex_);
  file_.write(reinterpret_cast<const char*>(&size), sizeof size);
  file_.write(reinterpret_cast<const char*>(&size_crc), sizeof size_crc);
  file_ << payload;
  file_.write(reinterpret_cast<const char*>(&payload_crc), sizeof payload_crc);
}

}  // namespace tfkeep::bench
