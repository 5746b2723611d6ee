#include "records/convert/sources/table_source.h"

#include <fmt/core.h>

#include <atomic>
#include <deque>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "formats/resolver/folder_data.h"
#include "formats/resolver/splits.h"

namespace tfkeep::records {

void TableSource::start_pass() {
  last_columns_.clear();
  types_.start_pass();
  skipped_ = SkippedRows(context.options);
  rows_ = blank_rows_ = 0;
}

bool TableSource::read(const Receiver& receiver) {
  start_pass();
  total_bytes_ = files.size();
  bool types_hold = true;
  std::uint64_t bytes_before = 0;
  for (std::size_t next = 0; next < files.files().size();) {
    const std::shared_ptr<File> file = files.open_file(next);
    if (file->size() == 0U) {
      notes.insert(fmt::format("{} is empty", file->path().string()));
      ++next;
      continue;
    }
    types_hold =
        read_table(*open(next), file->path(), *file->size(), receiver, types_hold, bytes_before);
    bytes_before += *file->size();
  }
  types_.check(context.options, expects_decimal_commas);
  return types_hold;
}

bool TableSource::read_unnamed(TableReader& reader, const Path& name, const Receiver& receiver) {
  start_pass();
  const bool types_hold = read_table(reader, name, 0, receiver, true, 0);
  types_.check(context.options, expects_decimal_commas);
  return types_hold;
}

bool TableSource::read_table(TableReader& reader, const Path& path, std::uint64_t size,
                             const Receiver& receiver, bool types_hold,
                             std::uint64_t bytes_before) {
  const auto file_size = static_cast<double>(size);
  struct alignas(128) Worker : TableBuilder {
    using TableBuilder::TableBuilder;
  };
  std::deque<Worker> workers;
  while (workers.size() < std::min(buffered_worker_count(), reader.most_workers()))
    workers.emplace_back(types_, context);
  // Once a type has changed, the rest of the pass only learns the others.
  std::atomic<bool> delivering = types_hold;

  const auto transform = [&](std::size_t worker) {
    TableBuilder& builder = workers[worker];
    builder.records.clear();
    builder.bad_rows.clear();
    builder.blank_rows = 0;
    const bool delivers = delivering;
    builder.needs_frames = delivers && receiver.needs_frames;
    reader.build(worker, builder);
    if (delivers) receiver.transform(builder.records.block(), worker, path);
  };
  const auto consume = [&](std::size_t worker) {
    TableBuilder& builder = workers[worker];
    if (!builder.bad_rows.empty()) {
      const formats::BadRow& first =
          *std::ranges::min_element(builder.bad_rows, {}, &formats::BadRow::line);
      skipped_.add(Error(ErrorCode::Corrupt, Location{path},
                         builder.place_of(first.line) + ": " + first.cause, first.remedy),
                   builder.bad_rows.size());
    }
    if (!builder.merge_into(types_, path)) delivering = false;
    rows_ += builder.records.count;
    blank_rows_ += builder.blank_rows;
    if (delivering) receiver.consume(builder.records.block(), worker, path);
    if (context.options.progress)
      context.options.progress(
          bytes_before + static_cast<std::uint64_t>(builder.share_done * file_size), total_bytes_);
  };
  // The first chunk goes alone, so that every worker starts from the types that it shows.
  while (!reader.take_chunk(0)) {
    if (!reader.refill()) return types_hold;
  }
  transform(0);
  consume(0);
  types_.settle();
  do {
    run_pipeline(
        workers.size(), [&](std::size_t worker) { return reader.take_chunk(worker); }, transform,
        consume);
  } while (reader.refill());
  if (context.is_from_folder) {
    std::set<std::string> names;
    for (const TableBuilder& builder : workers) {
      for (const Column& column : builder.columns()) names.insert(column.name);
    }
    require_same_table(path, std::move(names));
  }
  return delivering;
}

/// Only the shards of a set may have any columns. Other numbered files, and splits that the user
/// joins, may lack some of each other's.
void TableSource::require_same_table(const Path& path, std::set<std::string> columns) {
  if (columns.empty()) return;
  const bool is_series = formats::series_name(path) == formats::series_name(last_path_);
  const bool are_shards = is_series && formats::is_named_as_shard(path.stem().native());
  const bool may_lack_some = is_series || context.options.from_split == formats::every_split;
  const bool lacks_some = std::ranges::includes(columns, last_columns_) ||
                          std::ranges::includes(last_columns_, columns);
  if (!last_columns_.empty() && columns != last_columns_ && !are_shards &&
      !(may_lack_some && lacks_some)) {
    throw Error(
        ErrorCode::WrongKind, Location{path},
        fmt::format("this and {} have different columns, so they may not be parts of one table",
                    quote(last_path_.filename().native())),
        "name the file to convert; files that you name are stacked whatever their columns");
  }
  last_path_ = path;
  last_columns_ = std::move(columns);
}

void TableSource::describe(ConvertRecordsReport& report) const {
  report.notices.insert(report.notices.end(), notes.begin(), notes.end());
  report.blank_rows = blank_rows_;
  if (blank_rows_ != 0) report.notices.push_back("skipped " + counted(blank_rows_, "blank row"));
  skipped_.describe(report);
  types_.describe(rows_, report);
  if (!context.options.decimal_mark) types_.describe_decimal_commas(report);
}

}  // namespace tfkeep::records
