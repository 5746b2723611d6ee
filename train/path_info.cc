#include <tfkeep/path_info.h>

#include <fmt/format.h>
#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/dataset_schema.h>
#include <tfkeep/event_log.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/entry_status.h"
#include "base/file.h"
#include "base/shard_plan.h"
#include "base/text.h"
#include "tensor_bundle/saved_model.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

// A look at a path should take seconds.
constexpr std::uint64_t most_verified_bytes = std::uint64_t{8} << 30;

/// Damage goes into the description; any other error is thrown.
template <class Read>
PathInfo noting_damage(PathInfo info, Read read) {
  try {
    read(info);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt && error.code() != ErrorCode::Truncated &&
        error.code() != ErrorCode::NotFound)
      throw;
    info.fault = error;
  }
  return info;
}

template <class Names>
std::string first_few(const Names& names) {
  constexpr std::size_t most = 6;
  const std::vector<std::string> all(names.begin(), names.end());
  const std::span shown(all.data(), std::min(all.size(), most));
  return fmt::format(
      "{}{}", fmt::join(shown, ", "),
      all.size() > most ? fmt::format(" and {} more", with_separators(all.size() - most)) : "");
}

bool has_suffix(const Path& path, std::initializer_list<std::string_view> suffixes) {
  std::string suffix = (path.extension() == ".gz" ? path.stem() : path).extension();
  std::ranges::transform(suffix, suffix.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::find(suffixes, suffix) != suffixes.end();
}

bool is_event_file(const Path& path) {
  return path.filename().native().find("tfevents") != std::string::npos;
}

PathInfo describe_checkpoint(const Path& path, const Progress& progress) {
  const bool saved_model = is_saved_model(path) || path.filename() == "saved_model.pb";
  PathInfo known{.path = path, .kind = saved_model ? "SavedModel" : "checkpoint"};
  known.next = {{"ckpt", "ls", path, "--tree"}, {"ckpt", "stats", path}, {"ckpt", "verify", path}};
  return noting_damage(known, [&](PathInfo& info) {
    check_saved_program(path);
    const auto source = open_tensors(path);
    const std::uint64_t bytes = total_bytes(group_of(source->tensors()));
    info.figures = {{"format", source->origin().format},
                    {"tensors", source->tensors().size()},
                    {"bytes", bytes}};
    if (!saved_model && is_folder(path)) info.path = source->origin().path;
    source->require_complete();
    const TensorCatalog catalog(*source);
    std::uint64_t parameters = 0;
    std::uint64_t optimizer_bytes = 0;
    std::set<std::string> dtypes;
    for (const TensorCatalog::Entry& entry : catalog.entries()) {
      if (entry.role == Role::Optimizer) optimizer_bytes += entry.tensor->bytes;
      if (entry.role != Role::Weight) continue;
      parameters += entry.tensor->shape.element_count();
      dtypes.emplace(entry.tensor->stored_dtype());
    }
    info.figures.push_back({"parameters", parameters});
    if (!dtypes.empty()) info.figures.push_back({"dtypes", first_few(dtypes)});
    if (optimizer_bytes > 0) info.figures.push_back({"optimizer_bytes", optimizer_bytes});
    if (const auto step = catalog.step(); step >= 0)
      info.figures.push_back({"step", static_cast<std::uint64_t>(*step)});
    info.verified = source->origin().has_checksums && bytes <= most_verified_bytes;
    const std::vector<Damage> damage =
        info.verified ? source->verify(progress) : std::vector<Damage>();
    if (!damage.empty()) info.fault = damage[0].error;
  });
}

PathInfo describe_dataset(const Path& path, const std::vector<Path>& names,
                          const Progress& progress) {
  PathInfo known{.path = path, .kind = "dataset"};
  known.next = {{"records", "show", names[0]},
                {"records", "stats", names[0]},
                {"records", "verify", names[0]}};
  return noting_damage(known, [&](PathInfo& info) {
    const Dataset dataset(names);
    info.figures = {{"files", dataset.files().size()}, {"bytes", dataset.size()}};
    const RecordFileSummary start = summarize_record_file(dataset.files().front());
    info.figures.push_back({"compression", std::string(compression_name(start.compression))});
    std::set<std::string> features;
    for (const FeatureSchema& feature : start.schema.value_or(DatasetSchema{}).features)
      features.insert(feature.name);
    if (!features.empty()) info.figures.push_back({"features", first_few(features)});
    info.verified = dataset.size() <= most_verified_bytes;
    if (info.verified) info.figures.push_back({"records", count_records(dataset, progress)});
  });
}

PathInfo describe_log(const Path& path, const Progress& progress) {
  PathInfo known{.path = path, .kind = "log", .verified = true};
  known.next = {{"events", "ls", path}, {"events", "plot", path}, {"events", "verify", path}};
  return noting_damage(known, [&](PathInfo& info) {
    LogOptions options;
    options.progress = progress;
    const EventLog log(path, options);
    std::set<std::string> tags;
    std::uint64_t points = 0;
    std::int64_t last_step = 0;
    for (const Run& run : log.runs()) {
      for (const Series& series : run.series) {
        tags.insert(series.tag);
        points += series.points;
        last_step = std::max(last_step, series.greatest_step);
      }
    }
    info.figures = {{"runs", log.runs().size()},
                    {"tags", first_few(tags)},
                    {"points", points},
                    {"last_step", static_cast<std::uint64_t>(last_step)}};
  });
}

PathInfo describe_convertible(const Path& path, const char* kind, PathInfo::Figure figure) {
  return {.path = path,
          .kind = kind,
          .figures = {std::move(figure)},
          .next = {{"records", "convert", path, "-o", "data.tfrecord"}}};
}

/// A description names the checkpoint that it is of, so any will do where the order is not known.
Path latest_or_any(const Path& folder, const std::vector<SavedCheckpoint>& saved) {
  try {
    if (saved.size() > 1) return last_checkpoints(folder, 1)[0];
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
  }
  return saved.back().path;
}

/// The latest in a folder, if it holds any.
void add_checkpoints(const Path& folder, std::vector<PathInfo>& parts, const Progress& progress) {
  if (is_saved_model(folder)) return parts.push_back(describe_checkpoint(folder, progress));
  std::vector<SavedCheckpoint> saved = saved_checkpoints(folder);
  std::erase_if(saved, [](const SavedCheckpoint& one) { return !one.time; });
  if (saved.empty()) return;
  PathInfo& latest = parts.emplace_back(describe_checkpoint(
      is_file(folder / "checkpoint") ? folder : latest_or_any(folder, saved), progress));
  if (saved.size() == 1) return;
  latest.figures.push_back({"checkpoints", saved.size()});
  latest.next.push_back({"ckpt", "history", folder});
}

struct FolderSurvey {
  bool has_events = false;
  std::vector<Path> record_files;
  bool has_other_files = false;
  std::uint64_t images = 0;
  std::vector<Path> subfolders;

  void look_into(const Path& folder, int depth) {
    constexpr int deepest = 6;
    for (const std::string& name : file_system().list(folder)) {
      const Path path = folder / name;
      if (has_suffix(path, {".jpg", ".jpeg", ".png"})) {
        ++images;
      } else if (is_folder(path)) {
        if (depth == 0) subfolders.push_back(path);
        if (depth < deepest && !has_events && entry_status(path).kind != FileKind::Other)
          look_into(path, depth + 1);
      } else if (is_event_file(path)) {
        has_events = true;
      } else if (depth == 0 && is_file(path) && is_record_file(path)) {
        record_files.push_back(path);
      } else if (depth == 0 && !name.starts_with('.') && !name.starts_with('_')) {
        has_other_files = true;
      }
    }
  }
};

PathInfo describe_folder(const Path& folder, const Progress& progress) {
  if (is_saved_model(folder)) return describe_checkpoint(folder, progress);
  FolderSurvey survey;
  survey.look_into(folder, 0);
  std::vector<PathInfo> parts;
  add_checkpoints(folder, parts, progress);
  for (const Path& subfolder : survey.subfolders) add_checkpoints(subfolder, parts, progress);
  if (survey.has_events) parts.push_back(describe_log(folder, progress));
  if (!survey.record_files.empty()) {
    parts.push_back(describe_dataset(
        folder, survey.has_other_files ? survey.record_files : std::vector{folder}, progress));
  }

  if (parts.empty() && survey.images > 0)
    return describe_convertible(folder, "images", {"images", survey.images});
  if (parts.empty()) {
    throw Error(ErrorCode::WrongKind, Location{folder},
                "this folder holds no checkpoint, dataset or log",
                survey.subfolders.empty() ? "check the path" : "try one of its subfolders");
  }
  const bool one_of_many = std::ranges::find(parts[0].figures, "checkpoints",
                                             &PathInfo::Figure::name) != parts[0].figures.end();
  if (parts.size() == 1 && !one_of_many) return parts[0];
  return {.path = folder, .kind = "run folder", .parts = std::move(parts)};
}

}  // namespace

bool PathInfo::has_fault() const {
  return fault || std::ranges::any_of(parts, &PathInfo::has_fault);
}

PathInfo describe_path(const Path& path, const Progress& progress) {
  const FileStatus status = file_system().status(path);
  if (status.kind == FileKind::Folder) return describe_folder(path, progress);
  if (status.kind == FileKind::Regular) {
    if (is_event_file(path)) return describe_log(path, progress);
    if (is_record_file(path) || has_suffix(path, {".tfrecord", ".tfrecords"}))
      return describe_dataset(path, {path}, progress);
    const bool is_index = path.native().ends_with(".index.json");
    if (!is_index && has_suffix(path, {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}))
      return describe_convertible(path, "table", {"bytes", status.size});
  }
  try {
    PathInfo info = describe_checkpoint(path, progress);
    if (status.kind == FileKind::Missing && info.figures.empty() && info.fault->path() == path)
      throw Error(*info.fault);
    return info;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::WrongKind) throw;
    throw Error(error.code(), Location{path},
                "no dataset or log begins like this, and " + error.cause(), error.remedy());
  }
}

}  // namespace tfkeep
