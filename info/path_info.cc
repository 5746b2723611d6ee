#include <tfkeep/path_info.h>

#include <fmt/format.h>
#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/dataset_schema.h>
#include <tfkeep/event_log.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <set>

#include "base/tensor/shard_plan.h"
#include "base/text.h"
#include "formats/resolver/dataset_files.h"
#include "formats/resolver/entries.h"
#include "formats/resolver/folder_data.h"
#include "formats/resolver/image_files.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
namespace {

using formats::FormatKind;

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

bool has_no_variables(const Path& model, const std::vector<TaggedGraph>& graphs) {
  const Path folder = storage::folder_of(tensor_bundle::program_of(model));
  return std::ranges::none_of(graphs, &TaggedGraph::restores_variables) &&
         !storage::is_file(folder / "variables" / "variables.index");
}

PathInfo describe_checkpoint(const Path& path, const Progress& progress) {
  const bool saved_model =
      tensor_bundle::is_saved_model(path) || path.filename() == "saved_model.pb";
  PathInfo known{.path = path, .kind = saved_model ? "SavedModel" : "checkpoint"};
  known.next = {{"ckpt", "ls", path, "--tree"}, {"ckpt", "stats", path}, {"ckpt", "verify", path}};
  return noting_damage(known, [&](PathInfo& info) {
    info.graphs = tensor_bundle::check_saved_program(path);
    if (info.graphs && has_no_variables(path, *info.graphs)) {
      info.figures = {{"tensors", std::uint64_t{0}}};
      info.next.clear();
      return;
    }
    const auto source = open_tensors(path);
    const std::uint64_t bytes = total_bytes(group_of(source->tensors()));
    info.figures = {{"format", source->origin().format},
                    {"tensors", source->tensors().size()},
                    {"bytes", bytes}};
    if (!saved_model && storage::is_folder(path)) info.path = source->origin().path;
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

/// `split` is empty unless the dataset has several.
PathInfo describe_dataset(const Path& path, const std::string& split, const Progress& progress) {
  PathInfo known{.path = path, .kind = "dataset"};
  for (const char* verb : {"show", "stats", "verify"}) {
    known.next.push_back({"records", verb, path});
    if (!split.empty()) known.next.back().insert(known.next.back().end(), {"--from-split", split});
  }
  if (!split.empty()) known.figures.push_back({"split", split});
  return noting_damage(known, [&](PathInfo& info) {
    const Dataset dataset(path, {.split = split});
    info.figures.push_back({"files", dataset.files().size()});
    info.figures.push_back({"bytes", dataset.size()});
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

PathInfo describe_convertible(const Path& path, const char* kind, PathInfo::Figure figure,
                              const std::set<std::string>& splits = {}) {
  PathInfo info{.path = path,
                .kind = kind,
                .figures = {std::move(figure)},
                .next = {{"records", "convert", path, "-o", "data.tfrecord"}}};
  if (splits.size() > 1) {
    info.figures.push_back({"splits", first_few(splits)});
    info.next[0].emplace_back("--keep-splits");
  }
  return info;
}

bool is_table_of_rows(FormatKind kind) {
  return kind == FormatKind::Csv || kind == FormatKind::Json || kind == FormatKind::Parquet;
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
  if (tensor_bundle::is_saved_model(folder))
    return parts.push_back(describe_checkpoint(folder, progress));
  std::vector<SavedCheckpoint> saved = saved_checkpoints(folder);
  std::erase_if(saved, [](const SavedCheckpoint& one) { return !one.time; });
  if (saved.empty()) return;
  PathInfo& latest = parts.emplace_back(describe_checkpoint(
      storage::is_file(folder / "checkpoint") ? folder : latest_or_any(folder, saved), progress));
  if (saved.size() == 1) return;
  latest.figures.push_back({"checkpoints", saved.size()});
  latest.next.push_back({"ckpt", "history", folder});
}

bool holds_events(const Path& folder, int depth) {
  constexpr int deepest = 6;
  return std::ranges::any_of(storage::names_in(folder), [&](const std::string& name) {
    if (formats::kind_by_name(name) == FormatKind::Image) return false;
    if (!storage::is_folder(folder / name))
      return formats::is_event_file_name(name) && !formats::is_hidden(name);
    return depth < deepest && !storage::store_of(folder).is_alias(folder / name) &&
           holds_events(folder / name, depth + 1);
  });
}

/// What `records` would read in a folder, whole or not.
struct FolderData {
  explicit FolderData(const Path& folder) {
    try {
      std::vector<std::string> notes;
      const std::vector<formats::DataFile> all = formats::data_in_folder(folder, notes);
      const Path first = std::ranges::find(all, false, &formats::DataFile::is_absent)->path;
      for (const formats::DataFile& file : all) splits.insert(file.split);
      files = all.size();
      if (formats::is_event_file_name(first.filename().native())) return;
      kind = is_record_file(first) ? FormatKind::Records : formats::kind_by_name(first);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NotFound && error.code() != ErrorCode::WrongKind &&
          error.code() != ErrorCode::InvalidArgument) {
        throw;
      }
      if (error.code() != ErrorCode::NotFound) refusal = error;
    }
  }

  FormatKind kind = FormatKind::Unknown;
  std::uint64_t files = 0;
  std::set<std::string> splits;
  std::optional<Error> refusal;
};

PathInfo describe_folder(const Path& folder, const Progress& progress) {
  if (tensor_bundle::is_saved_model(folder)) return describe_checkpoint(folder, progress);
  std::vector<PathInfo> parts;
  add_checkpoints(folder, parts, progress);
  bool has_subfolders = false;
  for (const std::string& name : storage::names_in(folder)) {
    if (formats::kind_by_name(name) == FormatKind::Image || !storage::is_folder(folder / name))
      continue;
    has_subfolders = true;
    add_checkpoints(folder / name, parts, progress);
  }
  if (holds_events(folder, 0)) parts.push_back(describe_log(folder, progress));
  const FolderData data(folder);
  if (data.kind == FormatKind::Records) {
    const bool is_alone = parts.empty();
    for (const std::string& split : data.splits)
      parts.push_back(describe_dataset(folder, data.splits.size() > 1 ? split : "", progress));
    if (is_alone && parts.size() > 1)
      return {.path = folder,
              .kind = "dataset",
              .figures = {{"splits", first_few(data.splits)}},
              .parts = std::move(parts)};
  }

  if (parts.empty()) {
    if (const auto found = formats::image_files({folder}))
      return describe_convertible(folder, "images", {"images", found->images.size()},
                                  found->splits);
    if (is_table_of_rows(data.kind))
      return describe_convertible(folder, "table", {"files", data.files}, data.splits);
    if (data.refusal) throw Error(*data.refusal);
    formats::refuse_foreign(folder);
    throw Error(ErrorCode::WrongKind, Location{folder},
                "this folder holds no checkpoint, dataset or log",
                has_subfolders ? "try one of its subfolders" : "check the path");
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
  const storage::FileStatus status = storage::status_of(path);
  if (status.kind == storage::FileKind::Folder) return describe_folder(path, progress);
  if (status.kind == storage::FileKind::Regular) {
    const std::string name = path.filename();
    if (formats::is_event_file_name(name)) return describe_log(path, progress);
    const formats::FileFormat& format = formats::format_of(storage::open_file(path));
    const formats::FileFormat* const named = formats::format_named(path);
    const FormatKind claimed = named != nullptr ? named->kind : FormatKind::Unknown;
    if (format.kind == FormatKind::Records ||
        (claimed == FormatKind::Records && !format.holds_no_rows()))
      return describe_dataset(path, "", progress);
    // Any text passes for CSV, so its name must say so too.
    if (format.kind == FormatKind::Parquet ||
        (is_table_of_rows(format.kind) && is_table_of_rows(claimed) &&
         !formats::is_index_name(name)))
      return describe_convertible(path, "table", {"bytes", status.size});
    if (format.kind == FormatKind::Image)
      return describe_convertible(path, "images", {"images", 1U});
  }
  try {
    PathInfo info = describe_checkpoint(path, progress);
    // A prefix is no file, but if nothing lies under it either, that is an error and not damage.
    if (status.kind == storage::FileKind::Missing && info.figures.empty() &&
        path.native().starts_with(info.fault->path().native()))
      throw Error(*info.fault);
    return info;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::WrongKind) throw;
    formats::refuse_foreign(error.path());
    throw Error(error.code(), Location{path},
                "no dataset or log begins like this, and " + error.cause(), error.remedy());
  }
}

}  // namespace tfkeep
