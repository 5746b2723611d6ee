#include "records/convert/sinks/output_names.h"

#include <fmt/core.h>
#include <strings.h>
#include <tfkeep/error.h>

#include <cmath>
#include <set>

#include "base/text.h"
#include "formats/compression/deflater.h"
#include "formats/file_formats.h"
#include "storage/output_file.h"
#include "storage/shard_names.h"

namespace tfkeep::records {
namespace {

using storage::ShardName;

constexpr std::uint64_t most_shards = 1'000'000;
constexpr std::size_t most_splits = 10;  // Each has a file open, with its buffers.

[[noreturn]] void refuse(std::string cause, std::string remedy = {}) {
  throw Error(ErrorCode::InvalidArgument, std::move(cause), std::move(remedy));
}

DatasetFormat format_for_name(const Path& name) {
  const formats::FileFormat* const named = formats::format_named(name);
  const formats::FormatKind kind = named != nullptr ? named->kind : formats::FormatKind::Records;
  const auto has_suffix = [&](const char* suffix) {
    return strcasecmp(name.extension().c_str(), suffix) == 0;
  };
  if (kind == formats::FormatKind::Json)
    return has_suffix(".json") ? DatasetFormat::JsonArray : DatasetFormat::JsonLines;
  if (kind == formats::FormatKind::Parquet) return DatasetFormat::Parquet;
  if (kind == formats::FormatKind::Csv && !has_suffix(".tsv")) return DatasetFormat::Csv;
  formats::require_name_fits(
      name, formats::FormatKind::Records,
      "choose .tfrecord, .jsonl, .json, .csv or .parquet, and add .gz to compress");
  return DatasetFormat::Records;
}

}  // namespace

OutputNames::OutputNames(const Path& output, const ConvertRecordsOptions& options)
    : shards(options.shards), folder_(output.parent_path()) {
  Path name = output.filename();
  if (const std::optional<ShardName> set = ShardName::parse_set(name.string())) {
    if (shards.value_or(set->count) != set->count)
      refuse("--shards contradicts the count in the output's name");
    shards = set->count;
    name = set->stem + set->suffix;
    // "data@4.tfrecord" must find these shards again.
    has_suffix_last_ =
        !set->suffix.empty() &&
        formats::compression_for_name(
            set->stem + set->suffix.substr(0, set->suffix.find('.', 1))) == Compression::None;
  }
  compression = options.write.compression.value_or(formats::compression_for_name(name));
  if (formats::compression_for_name(name) != Compression::None) {
    compression_suffix_ = name.extension().string();
    name = name.stem();
  }
  stem_ = name.stem().string();
  format_suffix_ = name.extension().string();
  format = options.format ? *options.format : format_for_name(name);
  has_suffix_last_ |= format != DatasetFormat::Records;
  is_sharded = shards || options.shard_size;
  has_splits = options.keep_splits || !options.splits.empty();
  is_in_place = storage::is_stream(output);
  if (name.empty() || (storage::is_folder(output) && !is_sharded && !has_splits)) {
    throw Error(ErrorCode::InvalidArgument, Location{output}, "the output names a folder",
                "name a file in it");
  }
  check(options);
}

void OutputNames::check(const ConvertRecordsOptions& options) const {
  if (shards && options.shard_size)
    refuse("a number of shards and a shard size were both given", "choose one");
  if (shards == 0U || shards > most_shards) refuse("--shards must be from 1 to 1,000,000");
  if (options.shard_size == 0U) refuse("--shard-size must be more than 0");
  if (is_in_place && (is_sharded || has_splits))
    refuse("a stream cannot take several files", "name a file with -o");
  if (format == DatasetFormat::Parquet && compression != Compression::None)
    refuse("Parquet has its own compression", "end the name in .parquet");
  if (options.keep_splits && (!options.splits.empty() || !options.from_split.empty()))
    refuse("--keep-splits excludes --split and --from-split", "choose one");
  if (options.splits.size() > most_splits)
    refuse(fmt::format("there can be at most {} splits", most_splits));
  double total = 0;
  std::set<std::string> names;
  for (const auto& [name, fraction] : options.splits) {
    if (name.empty() || name.find('/') != std::string::npos || !names.insert(name).second) {
      refuse(fmt::format("{} cannot name a split", quote(name)),
             "give each a different name, without a slash");
    }
    if (!(fraction > 0)) refuse(fmt::format("split {} needs a fraction above 0", quote(name)));
    total += fraction;
  }
  if (!names.empty() && std::abs(total - 1) > 1e-6) {
    refuse(fmt::format("the splits add up to {:g}, not 1", total),
           "give every record a split, as in train=0.9,test=0.1");
  }
}

std::string OutputNames::stem_of(std::string_view split) const {
  return split.empty() ? stem_ : fmt::format("{}-{}", stem_, split);
}

Path OutputNames::file(std::string_view split) const {
  return folder_ / (stem_of(split) + format_suffix_ + compression_suffix_);
}

Path OutputNames::shard(std::string_view split, std::uint64_t index, std::uint64_t count) const {
  return folder_ / ShardName{stem_of(split) + (has_suffix_last_ ? "" : format_suffix_), index,
                             count, (has_suffix_last_ ? format_suffix_ : "") + compression_suffix_}
                       .to_string();
}

}  // namespace tfkeep::records
