#include <fmt/core.h>
#include <tfkeep/inspect_records.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <set>

#include "base/suggest.h"
#include "base/text.h"
#include "formats/image/media.h"
#include "storage/output_folder.h"

namespace tfkeep {
namespace {

/// Users' text as part of a file's name, which can then lead nowhere else.
std::string safe_name(std::string_view text) {
  std::string name(text.substr(0, 64));
  for (char& letter : name) {
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (!is_letter && !is_digit(letter) && letter != '-') letter = '_';
  }
  return name;
}

void require_feature(const DatasetSchema& schema, const std::string& name, bool needs_bytes) {
  std::vector<std::string_view> names;
  for (const FeatureSchema& feature : schema.features) {
    if (!needs_bytes || feature.kind == FeatureKind::Bytes) names.push_back(feature.name);
  }
  if (std::ranges::find(names, name) != names.end()) return;
  throw Error(
      ErrorCode::NotFound,
      fmt::format("the records have no {}feature {}", needs_bytes ? "bytes " : "", quote(name)),
      did_you_mean(name, names));
}

/// For each feature to extract, the part of a file's name that tells it from the others.
std::map<std::string, std::string> choose_features(const DatasetSchema& schema,
                                                   const ExtractFeaturesOptions& options) {
  std::map<std::string, std::string> chosen;
  for (const std::string& name : options.features) {
    require_feature(schema, name, true);
    chosen[name];
  }
  for (const FeatureSchema& feature : schema.features) {
    if (options.features.empty() && !feature.is_text) chosen[feature.name];
  }
  if (chosen.empty())
    throw Error(ErrorCode::NotFound, "the records hold no binary values",
                "name a feature with --feature");
  if (!options.name_feature.empty()) require_feature(schema, options.name_feature, false);
  std::set<std::string> used;
  for (auto& [name, part] : chosen) {
    if (chosen.size() > 1) part = "." + safe_name(name);
    while (!used.insert(part).second) part += '_';
  }
  return chosen;
}

std::string name_part(const Features& features, const std::string& name) {
  const auto found = name.empty() ? features.end() : features.find(name);
  if (found == features.end()) return {};
  if (const auto* texts = std::get_if<BytesList>(&found->second);
      texts != nullptr && !texts->empty())
    return "-" + safe_name(texts->front());
  const auto* const numbers = std::get_if<Int64List>(&found->second);
  return numbers != nullptr && !numbers->empty() ? fmt::format("-{}", numbers->front()) : "";
}

/// A feature's values, and then those of each step of a feature list of that name.
std::vector<std::string_view> values_named(const SequenceExample& record, const std::string& name) {
  std::vector<std::string_view> values;
  const auto add = [&](const Feature& feature) {
    if (const auto* list = std::get_if<BytesList>(&feature))
      values.insert(values.end(), list->begin(), list->end());
  };
  if (const auto found = record.context.find(name); found != record.context.end())
    add(found->second);
  if (const auto found = record.feature_lists.find(name); found != record.feature_lists.end())
    std::ranges::for_each(found->second, add);
  return values;
}

}  // namespace

std::uint64_t extract_features(const Dataset& dataset, const Path& folder,
                               const ExtractFeaturesOptions& options) {
  const Dataset files = dataset.spooled();
  const DatasetSchema schema = infer_schema(files, {}, options.progress);
  const std::map<std::string, std::string> chosen = choose_features(schema, options);
  const std::size_t digits = std::max<std::size_t>(std::to_string(schema.records).size(), 5);
  storage::OutputFolder output(folder, options.replace, "extracted features");
  std::atomic<std::uint64_t> written = 0;
  const auto extract = [&](Bytes payload, std::uint64_t index) {
    const SequenceExample record = SequenceExample::parse(payload);
    const std::string stem =
        fmt::format("{:0{}}{}", index, digits, name_part(record.context, options.name_feature));
    for (const auto& [name, part] : chosen) {
      const std::vector<std::string_view> values = values_named(record, name);
      for (std::size_t at = 0; at < values.size(); ++at, ++written) {
        std::string_view suffix = formats::media_suffix(values[at]);
        if (suffix.empty()) suffix = is_utf8(values[at]) ? ".txt" : ".bin";
        const std::string number = values.size() > 1 ? fmt::format(".{}", at) : "";
        output.add(fmt::format("{}{}{}{}", stem, part, number, suffix), values[at]);
      }
    }
  };
  // Files are read in turn, so the counts of those before the current one are final.
  std::vector<std::uint64_t> counts(files.files().size());
  files.read_blocks(
      [&](const RecordBlock& block, std::size_t, std::size_t file) {
        std::uint64_t index =
            std::accumulate(counts.data(), counts.data() + file, block.first_index);
        for (const Bytes payload : block) extract(payload, index++);
      },
      [&](const RecordBlock& block, std::size_t, std::size_t file) { counts[file] += block.count; },
      options.progress);
  output.commit();
  return written;
}

}  // namespace tfkeep
