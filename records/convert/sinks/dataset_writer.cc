#include "records/convert/sinks/dataset_writer.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "records/dataset/shuffler.h"

namespace tfkeep::records {
namespace {

/// `left` times `right` over `divisor`, rounded up.
std::uint64_t scaled(std::uint64_t left, std::uint64_t right, std::uint64_t divisor) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(left) * right + divisor - 1) /
                                    divisor);
}

}  // namespace

DatasetWriter::DatasetWriter(const OutputNames& names, SinkContext& context,
                             const std::vector<Input>& inputs, storage::Destination destination)
    : names_(names), context_(context), destination_(std::move(destination)) {
  for (const Input& input : inputs) total_ = total_.value_or(0) + input.records;
  destination_.has_tentative_names = names.is_sharded && !names.shards;
  if (destination_.form == storage::Destination::Form::Files && !names.is_in_place)
    set_ = storage::begin_output(destination_);
  if (context.options.keep_splits) {
    for (const auto& [split, records] : inputs) parts_.push_back({split, records});
    start_shard(parts_[0]);
    return;
  }
  const std::vector<Split> splits =
      context.options.splits.empty() ? std::vector<Split>{{"", 1}} : context.options.splits;
  double fractions = 0;
  std::uint64_t given = 0;
  for (const Split& split : splits) {
    fractions += split.fraction;
    const auto share = static_cast<std::uint64_t>(
        std::llround(fractions * static_cast<double>(total_.value_or(0))));
    const std::uint64_t end =
        &split == &splits.back() ? total_.value_or(0) : std::min(share, *total_);
    start_shard(parts_.emplace_back(Part{split.name, end - std::exchange(given, end)}));
  }
}

std::unique_ptr<storage::OutputFile> DatasetWriter::open(const Path& path) const {
  const storage::Existing existing = storage::replace_if(context_.options.write.replace);
  if (!set_) return std::make_unique<storage::OutputFile>(destination_, existing);
  storage::require_room(path, existing);
  return std::make_unique<storage::OutputFile>(*set_, path);
}

void DatasetWriter::start_next_split() {
  finish_part(parts_[current_]);
  start_shard(parts_[++current_]);
}

void DatasetWriter::append(const RecordBlock& block) {
  const bool is_drawn = context_.options.splits.size() > 1;
  Part& part = parts_[current_];
  if (total_ && block.count > (is_drawn ? *total_ - written_ : part.total - part.written))
    throw changed_input();
  if (!is_drawn) return append_to(part, block);
  for (const Bytes payload : block) append_to(draw_part(), block_around(payload));
}

/// Each split is drawn in proportion to the records that it still needs, so all end exactly full.
DatasetWriter::Part& DatasetWriter::draw_part() {
  std::uint64_t ticket = random_key(~context_.options.seed, written_) % (*total_ - written_);
  auto part = parts_.begin();
  for (; ticket >= part->total - part->written; ++part) ticket -= part->total - part->written;
  return *part;
}

void DatasetWriter::append_to(Part& part, RecordBlock block) {
  while (block.count != 0) {
    const RecordBlock front = take_front(block, records_that_fit(part, block));
    if (front.count == 0) {
      start_shard(part);
      continue;
    }
    part.sink->append(front);
    part.shards.back().records += front.count;
    part.shards.back().record_bytes += front.frames.size();
    part.written += front.count;
    written_ += front.count;
  }
}

std::uint64_t DatasetWriter::records_that_fit(const Part& part, const RecordBlock& block) const {
  if (names_.shards) return scaled(part.total, part.shards.size(), *names_.shards) - part.written;
  const std::optional<std::uint64_t> limit = context_.options.shard_size;
  std::uint64_t size = part.shards.back().record_bytes;
  if (!limit || size + block.frames.size() <= *limit) return block.count;
  std::uint64_t count = 0;
  for (const Bytes payload : block) {
    // A record larger than the limit gets a shard to itself.
    if (size != 0 && size + payload.size() + formats::frame_overhead > *limit) break;
    size += payload.size() + formats::frame_overhead;
    ++count;
  }
  return count;
}

void DatasetWriter::start_shard(Part& part) {
  if (part.sink) finish_shard(part);
  // With a limit on size the count is known only at the end; until then 0 stands for it.
  const Path path = names_.is_sharded
                        ? names_.shard(part.name, part.shards.size(), names_.shards.value_or(0))
                        : names_.file(part.name);
  part.shards.push_back({open(path)});
  part.sink = open_sink(*part.shards.back().file, context_);
}

void DatasetWriter::finish_shard(Part& part) {
  std::exchange(part.sink, nullptr)->finish();
  part.shards.back().file->finish();
}

void DatasetWriter::finish_part(Part& part) {
  while (part.shards.size() < names_.shards) start_shard(part);
  finish_shard(part);
}

std::vector<const storage::OutputFile*> DatasetWriter::finish(ConvertRecordsReport& report) {
  if (total_.value_or(written_) != written_) throw changed_input();
  std::vector<const storage::OutputFile*> files;
  for (Part& part : parts_) {
    if (part.sink) finish_part(part);
    for (std::size_t index = 0; index < part.shards.size(); ++index) {
      const Shard& shard = part.shards[index];
      const Path path = names_.is_sharded ? names_.shard(part.name, index, part.shards.size())
                                          : shard.file->target();
      files.push_back(shard.file.get());
      finished_.push_back({shard.file->number(), path.filename()});
      report.files.push_back({path, shard.records, shard.file->size()});
    }
  }
  report.records = written_;
  return files;
}

void DatasetWriter::commit(const std::vector<std::string>& class_names,
                           const EarlierOutput& earlier, ConvertRecordsReport& report) {
  if (!set_) return parts_[0].shards[0].file->commit();
  if (!class_names.empty()) {
    report.label_map = names_.label_map();
    const std::unique_ptr<storage::OutputFile> label_map = open(report.label_map);
    for (std::size_t label = 0; label < class_names.size(); ++label) {
      label_map->append(fmt::format("{}:{}\n", label, printable(class_names[label])));
    }
    label_map->finish();
    finished_.push_back({label_map->number(), report.label_map.filename()});
  }
  earlier.replace(*set_, finished_, context_.options.write.replace);
}

}  // namespace tfkeep::records
