#include "cli/records/convert_options.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "cli/records/verbs.h"
#include "cli/values.h"

namespace tfkeep::cli::records {
namespace {

std::vector<std::string> formats() {
  return {std::begin(dataset_format_names), std::end(dataset_format_names)};
}
std::vector<std::string> compressions() { return {"none", "gzip", "zlib"}; }

[[noreturn]] void refuse(std::string_view option, std::string_view form, std::string_view word) {
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("{} takes {}, not {}", option, form, quote(word)),
              "see `tfkeep records convert --help`");
}

/// Splits at commas. A comma that is part of a name is written "\,".
std::vector<std::string> items_of(const std::vector<std::string>& words) {
  std::vector<std::string> items;
  for (const std::string& word : words) {
    items.emplace_back();
    for (const char letter : word) {
      if (letter != ',') {
        items.back() += letter;
      } else if (items.back().ends_with('\\')) {
        items.back().back() = ',';
      } else {
        items.emplace_back();
      }
    }
  }
  return items;
}

std::pair<std::string, std::string> pair_of(const std::string& item, std::string_view option,
                                            std::string_view form) {
  const std::size_t equals = item.rfind('=');
  if (equals == std::string::npos || equals + 1 == item.size()) refuse(option, form, item);
  return {item.substr(0, equals), item.substr(equals + 1)};
}

FeatureKind kind_named(const std::string& name) {
  if (name == "int64" || name == "int") return FeatureKind::Int64;
  if (name == "float" || name == "float32") return FeatureKind::Float;
  if (name == "bytes" || name == "string" || name == "text") return FeatureKind::Bytes;
  refuse("--type", "int64, float, float64 or bytes", name);
}

template <class Enum>
std::optional<Enum> chosen(const std::vector<std::string>& names, const std::string& name) {
  if (name.empty()) return std::nullopt;
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

}  // namespace

void ConvertArguments::define(Command& command) {
  command.choice("--format", format_, formats(), "The output's format, whatever its name");
  command.choice("--compression", compression_, compressions(),
                 "The output's compression, whatever its name");
  command.option("--level", "N", &level_, "From 1, the fastest, to 9, the smallest (default 6)");
  command.option("--shards", "N", &direct.shards, "Write N files of consecutive records");
  command.option("--shard-size", "SIZE", &shard_size_,
                 "Write files of at most this size uncompressed, such as 100MB");
  command.option("--split", "NAME=FRACTION,...", &splits_, "Share the records out at random");
  command.option("--from-split", "NAME", &direct.from_split, from_split_help);
  command.flag("--keep-splits", direct.keep_splits, "Write an output for each split of the input");
  command.flag("--shuffle", direct.shuffle, "Write the records in a random order");
  command.option("--seed", "N", &direct.seed, "For --shuffle and --split (default 0)");
  command.option("--select", "NAME,...", &select_, "Keep only these features");
  command.option("--drop", "NAME,...", &drop_, "Leave these features out");
  command.option("--rename", "OLD=NEW,...", &rename_, "Rename features");
  command.option("--skip", "N", &direct.skip, "Leave out the first N records");
  command.option("--take", "N", &direct.take, "Keep only N records");
  command.option("--type", "COLUMN=KIND,...", &types_,
                 "int64, float, float64 or bytes, in place of the inferred kind");
  command.flag("--skip-bad-rows", direct.skip_bad_rows,
               "Leave out and count bad rows and images, instead of stopping");
  command.option("--encoding", "NAME", &direct.encoding,
                 "Of a text input, if not UTF-8: windows-1252, utf-16 and so on");
  command.choice("--decimal", decimal_, {".", ","}, "The decimal mark of a CSV input");
  csv_.add_to(command);
  command.option("--image-column", "NAME", &direct.image_column,
                 "A column of file names, whose images join the rows");
  command.option("--image-root", "FOLDER", &direct.image_root,
                 "Where those files are (default: beside the table)");
  command.flag("--raw", direct.raw_csv,
               "In CSV output, do not guard cells that look like formulas");
}

ConvertRecordsOptions ConvertArguments::options() const {
  ConvertRecordsOptions options = direct;
  options.format = chosen<DatasetFormat>(formats(), format_);
  options.write.compression = chosen<Compression>(compressions(), compression_);
  if (level_ < 1 || level_ > 9) refuse("--level", "a number from 1 to 9", std::to_string(level_));
  options.write.level = static_cast<int>(level_);
  if (shard_size_) options.shard_size = parse_byte_size(*shard_size_, "--shard-size");
  for (const std::string& item : items_of(splits_)) {
    const auto [name, share] = pair_of(item, "--split", "NAME=FRACTION");
    const char* const end = share.data() + share.size();
    if (std::from_chars(share.data(), end, options.splits.emplace_back(Split{name}).fraction).ptr !=
        end)
      refuse("--split", "NAME=FRACTION", item);
  }
  options.select = items_of(select_);
  options.drop = items_of(drop_);
  for (const std::string& item : items_of(rename_)) {
    if (!options.rename.insert(pair_of(item, "--rename", "OLD=NEW")).second)
      refuse("--rename", "each name once", item);
  }
  for (const std::string& item : items_of(types_)) {
    const auto [name, kind] = pair_of(item, "--type", "COLUMN=KIND");
    if (kind == "float64") {
      options.float64_columns.insert(name);
    } else {
      options.types[name] = kind_named(kind);
    }
  }
  options.csv = csv_.options();
  if (!decimal_.empty()) options.decimal_mark = decimal_[0];
  return options;
}

}  // namespace tfkeep::cli::records
