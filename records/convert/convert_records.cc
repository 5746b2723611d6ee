
#include <tfkeep/convert_records.h>

#include "formats/resolver/splits.h"
#include "formats/text/csv/csv_writer.h"
#include "records/convert/own_inputs.h"
#include "records/convert/sinks/dataset_writer.h"
#include "records/convert/sources/split_sources.h"
#include "records/dataset/shuffler.h"
#include "records/example/schema_collector.h"
#include "records/parquet/loader.h"
#include "storage/bucket/traffic.h"

namespace tfkeep {
using namespace records;

namespace {

/// Ends a pass at the end of the range asked for.
struct RangeIsFull {};

const ConvertRecordsOptions& checked(const ConvertRecordsOptions& options) {
  if (const char mark = options.decimal_mark.value_or('.'); mark != '.' && mark != ',') {
    throw Error(ErrorCode::InvalidArgument, "a decimal mark is a point or a comma");
  }
  for (const auto& [name, kind] : options.types) {
    if (kind == FeatureKind::None)
      throw Error(ErrorCode::InvalidArgument, "a column's type is int64, float or bytes");
  }
  return options;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// Beyond what any conversion takes: for a shuffle's buffer, and for Arrow with a row group.
std::uint64_t memory_to_convert(DatasetFormat format, const ConvertRecordsOptions& options) {
  const std::uint64_t mebibytes =
      (options.shuffle ? 64 : 0) + (format == DatasetFormat::Parquet ? 128 : 0);
  return mebibytes << 20;
}

class Conversion {
 public:
  /// `inputs` are paths or an Arrow stream.
  template <class Inputs>
  Conversion(Inputs& inputs, const Path& output, const ConvertRecordsOptions& options)
      : options_(checked(options)),
        names_(output, options),
        memory_(memory_to_convert(names_.format, options)),
        sinks_{names_.format, names_.compression, options},
        filter_(options),
        earlier_(earlier_output(false)) {
    replaces_several_ = earlier_.require_room(options.write.replace);
    if (names_.format == DatasetFormat::Parquet) parquet_module();
    open(inputs);
    const bool has_labels = !sources_->class_names().empty();
    if (has_labels || options.keep_splits) {
      earlier_ = earlier_output(has_labels);
      replaces_several_ = earlier_.require_room(options.write.replace);
    }
    if constexpr (!std::is_same_v<Inputs, ArrowArrayStream>) find_own_inputs(inputs);
    if (!has_labels && own_inputs_.any()) earlier_.spare(names_.label_map());
  }

  ConvertRecordsReport run() {
    // Usually one pass does, and is repeated only if a late row changes a type.
    if (needs_survey() && !survey() && !survey()) throw changed_input();
    if (!write() && (!totals_.empty() || !write())) throw changed_input();
    return std::move(report_);
  }

 private:
  [[nodiscard]] EarlierOutput earlier_output(bool has_label_map) const {
    std::vector<Path> taken;
    if (names_.is_sharded) taken.push_back(names_.file(""));
    if (has_label_map) taken.push_back(names_.label_map());
    for (const Split& split : options_.splits) taken.push_back(names_.file(split.name));
    if (sources_ && options_.keep_splits) {
      for (const auto& part : sources_->parts()) taken.push_back(names_.file(part.split));
    }
    return EarlierOutput(names_.file(""), std::move(taken));
  }

  void open(const std::vector<Path>& inputs) {
    sources_.emplace(inputs, SourceContext{options_, filter_}, report_.notices);
  }
  void open(ArrowArrayStream& table) {
    sources_.emplace(stream_source(table, needs_survey(), {options_, filter_}));
  }

  void find_own_inputs(const std::vector<Path>& inputs) {
    if (!options_.write.replace || !(replaces_several_ || storage::is_file(names_.file(""))))
      return;
    own_inputs_ = OwnInputs(
        inputs, options_.keep_splits ? formats::every_split : options_.from_split, earlier_);
  }

  [[nodiscard]] bool needs_survey() const {
    return names_.shards || names_.has_splits || names_.is_in_place ||
           names_.format != DatasetFormat::Records;
  }

  /// Reads a source once. `each` sees every block, in parallel; `in_order` the chosen records.
  bool pass(Source& source, bool needs_frames, const Receiver::Visitor& each,
            const Receiver::Visitor& in_order) {
    std::vector<FrameBuffer> filtered(RecordReader::max_workers());
    const auto block_of = [&](RecordBlock block, std::size_t worker) {
      if (filter_.changes_anything()) block.frames = filtered[worker].frames;
      return block;
    };
    std::uint64_t to_skip = options_.skip;
    std::uint64_t to_take = options_.take.value_or(~std::uint64_t{0});
    const auto transform = [&](const RecordBlock& block, std::size_t worker, const Path& origin) {
      if (filter_.changes_anything()) filter_.rewrite(block, origin, filtered[worker]);
      if (each) each(block_of(block, worker), worker, origin);
    };
    const auto consume = [&](const RecordBlock& block, std::size_t worker, const Path& origin) {
      RecordBlock rest = block_of(block, worker);
      to_skip -= take_front(rest, to_skip).count;
      const RecordBlock chosen = take_front(rest, to_take);
      to_take -= chosen.count;
      in_order(chosen, worker, origin);
      if (to_take == 0 && source.can_stop_early() && filter_.has_seen_all_names())
        throw RangeIsFull{};
    };
    try {
      if (!source.read(
              {transform, consume, needs_frames || has_range() || filter_.changes_anything()}))
        return false;
    } catch (const RangeIsFull&) {  // NOLINT(bugprone-empty-catch): the pass is complete
    }
    if (&source == sources_->parts().back().source.get()) filter_.require_names_seen();
    return true;
  }

  /// Learns the count, and for a table the schema, before anything is written.
  bool survey() {
    SchemaCollector collector;
    const bool needs_schema = names_.format != DatasetFormat::Records;
    totals_.clear();
    for (const auto& [split, source] : sources_->parts()) {
      totals_.push_back({split});
      const bool holds = pass(
          *source, needs_schema,
          [&](const RecordBlock& block, std::size_t worker, const Path& origin) {
            if (needs_schema && !has_range()) collector.add(block, worker, origin);
          },
          [&](const RecordBlock& block, std::size_t worker, const Path& origin) {
            if (needs_schema && has_range()) collector.add(block, worker, origin);
            totals_.back().records += block.count;
          });
      if (!holds) return false;
    }
    if (!needs_schema) return true;
    sinks_.schema = collector.schema();
    (names_.format == DatasetFormat::Parquet ? check_parquet_schema : check_text_schema)(
        sinks_, report_.notices);
    return true;
  }

  bool write() {
    using Form = storage::Destination::Form;
    const bool has_other_names = names_.has_splits || !sources_->class_names().empty();
    const bool is_a_set = names_.is_sharded || has_other_names || replaces_several_;
    DatasetWriter writer(names_, sinks_, totals_,
                         {.form = is_a_set ? Form::Files : Form::File,
                          .path = names_.file(""),
                          .mark = has_other_names ? earlier_.mark() : "",
                          .replaces_input = own_inputs_.any()});
    for (const SplitSources::Part& part : sources_->parts()) {
      if (&part != sources_->parts().data()) writer.start_next_split();
      Shuffler shuffler(options_.seed,
                        names_.is_in_place ? Path() : storage::folder_of(names_.file("")));
      const auto take = [&](const RecordBlock& block, std::size_t, const Path&) {
        options_.shuffle ? shuffler.add(block) : writer.append(block);
      };
      if (!pass(*part.source, true, {}, take)) return false;
      shuffler.drain([&](const RecordBlock& record) { writer.append(record); });
    }
    own_inputs_.require_kept_in(writer.finish(report_), names_.format, options_);
    writer.commit(sources_->class_names(), earlier_, report_);
    sources_->describe(report_);
    for (ConvertRecordsReport::Column& column : report_.columns) {
      if (const auto renamed = options_.rename.find(column.name); renamed != options_.rename.end())
        column.name = renamed->second;
    }
    if (sinks_.guarded_cells != 0)
      report_.notices.push_back(formats::describe_guarded_cells(sinks_.guarded_cells));
    return true;
  }

  [[nodiscard]] bool has_range() const { return options_.skip != 0 || options_.take; }

  const ConvertRecordsOptions& options_;
  OutputNames names_;
  storage::MemoryForWork memory_;
  SinkContext sinks_;
  FeatureFilter filter_;
  std::optional<SplitSources> sources_;
  EarlierOutput earlier_;
  bool replaces_several_ = false;
  OwnInputs own_inputs_;
  ConvertRecordsReport report_;
  std::vector<DatasetWriter::Input> totals_;  ///< Empty without a survey.
};

}  // namespace

ConvertRecordsReport convert_records(const std::vector<Path>& inputs, const Path& output,
                                     const ConvertRecordsOptions& options) {
  try {
    return Conversion(inputs, output, options).run();
  } catch (const Error& error) {
    if (inputs.size() == 1 && error.cause() == changed_input().cause()) throw error.at({inputs[0]});
    throw;
  }
}

ConvertRecordsReport convert_records(ArrowArrayStream& table, const Path& output,
                                     const ConvertRecordsOptions& options) {
  if (!options.image_column.empty())
    throw Error(ErrorCode::InvalidArgument, "images are joined only to a table in a file");
  if (options.keep_splits || !options.from_split.empty())
    throw Error(ErrorCode::InvalidArgument, "only files and folders have splits to take or keep");
  return Conversion(table, output, options).run();
}

}  // namespace tfkeep
