#include "events/read/run_reader.h"

#include <algorithm>

#include "base/name_numbers.h"
#include "base/threads/parallel.h"
#include "events/read/event_merger.h"
#include "events/read/timeline.h"

namespace tfkeep::events {
namespace {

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
  NameNumbers tags_;
  std::vector<std::span<const Series>> of_tag_;
};

/// Passes the values that count to on_value(value, worker), and calls the rest of the `visitor`.
template <class OnValue>
class ValueReader {
 public:
  ValueReader(const Run& run, const LogOptions& options, const RunVisitor& visitor,
              OnValue on_value)
      : run_(run),
        keep_discarded_(options.keep_discarded),
        rules_(options),
        visitor_(visitor),
        on_value_(on_value),
        workers_(RecordReader::max_workers()) {}

  void read() {
    for (const std::vector<std::size_t>& files : run_.timeline->groups()) {
      if (files.size() == 1) {
        read_alone(files[0]);
      } else {
        read_merged(files);
      }
    }
  }

 private:
  struct alignas(128) Worker {
    EventDecoder decoder;
    EventMerger::Block merged;
  };

  void pass_other(EventDecoder::Content content, Bytes event) const {
    if (content == EventDecoder::Content::Other && visitor_.on_other) visitor_.on_other(event);
  }

  void read_alone(std::size_t file) {
    const Discards discards = keep_discarded_ ? Discards() : run_.timeline->discards_in(file);
    const auto decode = [&](const RecordBlock& block, std::size_t worker) {
      decode_block(
          block, run_.files[file], run_.timeline->files[file].record_base(),
          workers_[worker].decoder,
          [&](LogValue& value) {
            if (!discards.contains(value) && rules_.is_in_range(value)) on_value_(value, worker);
          },
          [&](EventDecoder::Content content, Bytes event, auto) { pass_other(content, event); });
    };
    const auto consume = [&](const RecordBlock& block, std::size_t worker) {
      if (visitor_.in_order) decode(block, 0);
      if (visitor_.after_block) visitor_.after_block(visitor_.in_order ? 0 : worker);
    };
    read_again(run_, file, visitor_.in_order ? RecordReader::BlockVisitor() : decode, consume);
  }

  void decode_merged(const EventMerger::Block& block, std::size_t worker) {
    auto record = block.records.begin();
    for (const Bytes event : RecordBlock{block.frames}) {
      const auto on_value = [&](LogValue& value) {
        value.record = *record;
        if (rules_.is_in_range(value)) on_value_(value, worker);
      };
      pass_other(workers_[worker].decoder.decode(event, on_value), event);
      ++record;
    }
  }

  void read_merged(const std::vector<std::size_t>& files) {
    EventMerger merger(run_, files, keep_discarded_);
    const auto produce = [&](std::size_t worker) { return merger.next(workers_[worker].merged); };
    const auto transform = [&](std::size_t worker) {
      if (!visitor_.in_order) decode_merged(workers_[worker].merged, worker);
    };
    const auto consume = [&](std::size_t worker) {
      if (visitor_.in_order) decode_merged(workers_[worker].merged, 0);
      if (visitor_.after_block) visitor_.after_block(visitor_.in_order ? 0 : worker);
    };
    // The first block is read alone, so that small files start no threads.
    if (!produce(0)) return;
    transform(0);
    consume(0);
    if (!merger.is_done()) run_pipeline(workers_.size(), produce, transform, consume);
  }

  const Run& run_;
  bool keep_discarded_;
  StepRules rules_;
  const RunVisitor& visitor_;
  OnValue on_value_;
  std::vector<Worker> workers_;
};

}  // namespace

bool StepRules::belongs_to_no_step(std::string_view plugin) {
  return plugin == plugin::graphs || plugin == plugin::keras_model || plugin == plugin::hparams ||
         plugin == plugin::custom_scalars;
}

void read_run(const Run& run, const LogOptions& options, const RunVisitor& visitor) {
  struct alignas(128) Worker {
    SeriesFinder finder;
  };
  std::vector<Worker> workers(visitor.in_order ? 1 : RecordReader::max_workers());
  ValueReader(run, options, visitor, [&](LogValue& value, std::size_t worker) {
    const Series* const series = workers[worker].finder.find(run, value);
    if (series == nullptr) return;
    value.plugin = series->plugin;
    visitor.on_value(value, *series, worker);
  }).read();
}

void read_values(const Run& run, const LogOptions& options,
                 const std::function<void(LogValue&)>& visit) {
  const RunVisitor in_order{.in_order = true};
  ValueReader(run, options, in_order, [&](LogValue& value, std::size_t) { visit(value); }).read();
}

}  // namespace tfkeep::events
