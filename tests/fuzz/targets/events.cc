// Events, their tensors and hyperparameters, and the log around them.

#include <tfkeep/event_log.h>
#include <tfkeep/log_export.h>
#include <tfkeep/log_repair.h>

#include "events/read/event_decoder.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::events_target {
namespace {

using namespace events;

void read_log(const Path& folder) {
  const EventLog log(folder);
  std::uint64_t scalars = 0;
  for (const Run& run : log.runs()) {
    std::map<const Series*, std::uint64_t> points;
    log.read(run, [&](const LogValue& value, const Series& series) {
      ++points[&series];
      if (series.is_scalar()) ++scalars;
      refusal_of([&] { std::ignore = value.tensor(); });
    });
    for (const Series& series : run.series)
      require(points[&series] == series.points, "a series has the points that it says");
  }
  require(scalar_columns(log).steps.element_count() == scalars, "every scalar is exported");
  trials_of(log);
}

void run(std::string_view input, const Path& folder) {
  const Strings payloads = parts_of(input);
  std::string content;
  for (const std::string& payload : payloads) content += framed(payload);
  test::put_file(folder / "events.out.tfevents.1", content);

  const EventFileCheck check = verify_log({folder}).at(0);
  require(check.events + check.fault_count == payloads.size(), "a record is an event or a fault");
  const auto refusal = refusal_of([&] { read_log(folder); });
  require(!refusal || !check.is_sound(), "a log that verifies can be read");
  refusal_of([&] { decode_tensor(payloads[0], true); });
}

Strings seeds_from(const Path& file) {
  if (file.filename().native().find("tfevents") == std::string::npos) return {};
  Strings payloads = payloads_in(file);
  payloads.resize(std::min<std::size_t>(payloads.size(), 20));
  Strings seeds = payloads;
  seeds.push_back(joined(payloads));
  return seeds;
}

const Registration registration("events", {run, seeds_from});

}  // namespace
}  // namespace tfkeep::fuzz::events_target
