#include "events/run_reader.h"

#include <fmt/core.h>
#include <tfkeep/record_salvage.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "events/event_salvage.h"
#include "formats/record_frame.h"

namespace tfkeep {
namespace {

/// The first records of `block`, so that none has an index of `limit` or more.
RecordBlock clipped(RecordBlock block, std::uint64_t limit) {
  if (block.first_index + block.count <= limit) return block;
  block.count = limit - std::min(limit, block.first_index);
  auto end = block.begin();
  for (std::size_t i = 0; i < block.count; ++i) ++end;
  block.frames = {block.frames.data(), end.frame};
  return block;
}

/// Gathers the intact events of a damaged file into blocks.
std::uint64_t read_salvaged(const Run::EventFile& file,
                            const std::function<void(const RecordBlock&)>& visit,
                            std::vector<std::string>& notes) {
  constexpr std::size_t block_size = std::size_t{256} << 10;
  std::vector<std::byte> frames;
  RecordBlock block;
  const auto pass_on = [&] {
    block.frames = frames;
    visit(block);
    block.first_index += std::exchange(block.count, 0);
    frames.clear();
  };
  const EventFileCheck check = salvage_events(file.path, [&](Bytes event) {
    frames.resize(frames.size() + event.size() + frame_overhead);
    std::byte* const frame = frames.data() + frames.size() - event.size() - frame_overhead;
    store_frame_header(frame, event.size());
    std::copy(event.begin(), event.end(), frame + frame_header_size);
    ++block.count;
    if (frames.size() >= block_size) pass_on();
  });
  pass_on();
  notes.push_back(fmt::format("{}: skipped {} that hold no intact event", file.path.string(),
                              counted(check.lost_bytes, "byte")));
  return block.first_index;
}

/// Finds the series of values, with one comparison for most.
class SeriesFinder {
 public:
  /// Null for a value that the filter left out.
  const Series* find(const Run& run, const LogValue& value) {
    const std::uint32_t number = tags_.number_of(value.tag);
    if (number == of_tag_.size()) {
      const auto [first, last] = std::ranges::equal_range(run.series, value.tag, {}, &Series::tag);
      of_tag_.emplace_back(first, last);
    }
    std::string_view plugin = value.plugin;
    for (const Series& series : of_tag_[number]) {
      if (value.plugin.empty() && series.is_default) plugin = series.plugin;
    }
    plugin = plugin_for(plugin, value.has_number);
    for (const Series& series : of_tag_[number]) {
      if (series.plugin == plugin) return &series;
    }
    return nullptr;
  }

 private:
  NameTable tags_;
  std::vector<std::span<const Series>> of_tag_;
};

}  // namespace

RecordReader open_event_file(const Run::EventFile& file) {
  return RecordReader(file.copy ? file.copy : file_system().open(file.path),
                      {.repair_command = "tfkeep events repair"});
}

bool is_stray(const Run::EventFile& file, const Error& error) {
  return error.code() == ErrorCode::WrongKind && !file.copy &&
         salvage_records(file.path, {}).records == 0;
}

Error fault_of_record(const Error& error, const std::filesystem::path& path, std::uint64_t offset,
                      std::uint64_t index) {
  if (index == 0) {
    return {ErrorCode::WrongKind, Location{path, offset}, "these records are not events",
            "read a dataset with `tfkeep records`"};
  }
  return {error.code(), Location{path, offset}, fmt::format("record {}: {}", index, error.cause()),
          "keep the intact events with `tfkeep events repair`"};
}

std::uint64_t read_event_file(const Run::EventFile& file, std::uint64_t limit,
                              const RecordReader::BlockVisitor& transform,
                              const RecordReader::BlockVisitor& consume,
                              std::vector<std::string>& notes) {
  const auto limited = [limit](const RecordReader::BlockVisitor& visit) {
    return [&visit, limit](const RecordBlock& block, std::size_t worker) {
      if (visit) visit(clipped(block, limit), worker);
    };
  };
  if (file.is_damaged) {
    const auto visit = [&](const RecordBlock& block) {
      limited(transform)(block, 0);
      limited(consume)(block, 0);
    };
    return read_salvaged(file, visit, notes);
  }
  RecordReader reader = open_event_file(file);
  try {
    reader.read_blocks(limited(transform), limited(consume));
  } catch (const Error& error) {
    if (error.path() != reader.path()) throw;
    if (error.code() != ErrorCode::Truncated || reader.compression() != Compression::None) {
      throw error.at({file.path, error.offset()});
    }
    notes.push_back(
        fmt::format("{}: byte {}: the last record is unfinished; the {} before it count",
                    file.path.string(), reader.offset(), reader.count()));
  }
  return reader.count();
}

StepRules::StepRules(const Run& run, const LogOptions& options)
    : first_(options.filter.first_step.value_or(INT64_MIN)),
      last_(options.filter.last_step.value_or(INT64_MAX)) {
  if (!options.keep_discarded) floors_ = run.restarts;
  for (std::size_t i = floors_.size(); i-- > 1;) {
    floors_[i - 1].step = std::min(floors_[i - 1].step, floors_[i].step);
  }
}

bool StepRules::is_behind_a_restart(const LogValue& value) const {
  const auto next = std::ranges::upper_bound(floors_, value.record, {}, &Run::Restart::record);
  return next != floors_.end() && value.step >= next->step;
}

bool StepRules::belongs_to_no_step(std::string_view plugin) {
  return plugin == plugin::graphs || plugin == plugin::keras_model || plugin == plugin::hparams ||
         plugin == plugin::custom_scalars;
}

void read_run(const Run& run, const LogOptions& options, const RunVisitor& visitor) {
  struct alignas(128) Worker {
    EventDecoder decoder;
    SeriesFinder finder;
  };
  std::vector<Worker> workers(visitor.in_order ? 1 : RecordReader::max_workers());
  const StepRules rules(run, options);
  std::uint64_t first_record = 0;
  for (const Run::EventFile& file : run.files) {
    if (file.records == 0) continue;
    const auto decode = [&](const RecordBlock& block, std::size_t worker) {
      Worker& own = workers[worker];
      const auto on_value = [&](LogValue& value) {
        if (rules.is_discarded(value) || !rules.is_in_range(value)) return;
        const Series* const series = own.finder.find(run, value);
        if (series == nullptr) return;
        value.plugin = series->plugin;
        visitor.on_value(value, *series, worker);
      };
      decode_block(block, file, first_record, own.decoder, on_value,
                   [&](EventDecoder::Content content, Bytes event, std::uint64_t) {
                     if (content != EventDecoder::Content::Other || !visitor.on_other) return;
                     visitor.on_other(event);
                   });
    };
    const auto consume = [&](const RecordBlock& block, std::size_t worker) {
      if (visitor.in_order) decode(block, worker = 0);
      if (visitor.after_block) visitor.after_block(worker);
    };
    std::vector<std::string> noted_before;
    const auto transform = visitor.in_order ? RecordReader::BlockVisitor() : decode;
    if (read_event_file(file, file.records, transform, consume, noted_before) < file.records) {
      throw Error(ErrorCode::Truncated, Location{file.path}, "the file shrank while it was read",
                  "try again once nothing is replacing it");
    }
    first_record += file.records;
  }
}

}  // namespace tfkeep
