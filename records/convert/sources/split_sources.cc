#include "records/convert/sources/split_sources.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/resolver/dataset_files.h"
#include "formats/resolver/image_files.h"

namespace tfkeep::records {
namespace {

using Kinds = std::map<std::string, FeatureKind>;

std::set<std::string> splits_of(const std::vector<Path>& inputs,
                                const ConvertRecordsOptions& options) {
  const auto images = options.image_column.empty() ? formats::image_files(inputs) : std::nullopt;
  std::set<std::string> splits = images ? images->splits : formats::splits_in(inputs);
  if (!splits.empty()) return splits;
  throw Error(ErrorCode::InvalidArgument, Location{inputs[0]}, "there are no splits to keep",
              "leave --keep-splits out, or make splits with --split");
}

/// Reads a table through, for the kinds of the columns that have values.
Kinds kinds_in(Source& table) {
  const auto ignore = [](const RecordBlock&, std::size_t, const Path&) {};
  if (!table.read({ignore, ignore, false})) table.read({ignore, ignore, false});
  ConvertRecordsReport report;
  table.describe(report);
  Kinds kinds;
  for (const ConvertRecordsReport::Column& column : report.columns) {
    if (column.kind != FeatureKind::None) kinds[column.name] = column.kind;
  }
  return kinds;
}

}  // namespace

SplitSources::SplitSources(const std::vector<Path>& inputs, SourceContext context,
                           std::vector<std::string>& notes) {
  if (inputs.empty()) throw Error(ErrorCode::InvalidArgument, "there is nothing to convert");
  if (!context.options.keep_splits) {
    parts_.push_back({"", open_source(inputs, context, notes)});
    return;
  }
  std::vector<std::string> found;
  const auto open = [&](std::size_t part) {
    return open_source(inputs, {*options_[part], context.filter}, found);
  };
  std::vector<Kinds> kinds;
  Kinds widest;
  for (const std::string& split : splits_of(inputs, context.options)) {
    options_.push_back(std::make_unique<ConvertRecordsOptions>(context.options));
    options_.back()->from_split = split;
    Source& source = *parts_.emplace_back(Part{split, open(parts_.size())}).source;
    const bool is_table = !source.can_stop_early() || !context.options.image_column.empty();
    for (const auto& [name, kind] : kinds.emplace_back(is_table ? kinds_in(source) : Kinds())) {
      FeatureKind& so_far = widest.try_emplace(name, kind).first->second;
      if (kind == FeatureKind::Bytes || so_far == FeatureKind::Int64) so_far = kind;
    }
  }
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    for (const auto& [name, kind] : kinds[part]) {
      if (kind != widest[name]) options_[part]->types.emplace(name, widest[name]);
    }
    if (options_[part]->types.size() != context.options.types.size())
      parts_[part].source = open(part);
  }
  for (std::string& note : found) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  }
}

void SplitSources::describe(ConvertRecordsReport& report) const {
  if (parts_.size() == 1) return parts_[0].source->describe(report);
  std::map<std::string, std::size_t> places;
  for (const auto& [split, source] : parts_) {
    ConvertRecordsReport own;
    source->describe(own);
    report.blank_rows += own.blank_rows;
    report.skipped_rows += own.skipped_rows;
    for (const std::string& note : own.notices)
      report.notices.push_back(fmt::format("split {}: {}", split, note));
    for (const ConvertRecordsReport::Column& column : own.columns) {
      const auto [place, is_new] = places.try_emplace(column.name, report.columns.size());
      if (is_new) {
        report.columns.push_back(column);
        continue;
      }
      ConvertRecordsReport::Column& total = report.columns[place->second];
      if (total.kind == FeatureKind::None) total.kind = column.kind;
      total.missing += column.missing;
      total.rounded += column.rounded;
    }
  }
}

}  // namespace tfkeep::records
