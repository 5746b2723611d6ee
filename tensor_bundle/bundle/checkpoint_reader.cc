#include <tfkeep/checkpoint_reader.h>

#include <fmt/core.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/trace.h>

#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "formats/arrays/shard_files.h"
#include "storage/shard_names.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/readers.h"
#include "tensor_bundle/bundle/saved_model.h"
#include "tensor_bundle/folder/state_file.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

using Notes = std::vector<std::string>;

std::string suggest_among(const std::vector<Path>& prefixes) {
  if (prefixes.empty()) return "name a checkpoint's prefix, one of its files, or its folder";
  return fmt::format("name one of the {} there, such as {}", counted(prefixes.size(), "checkpoint"),
                     prefixes.back().native());
}

Path prefix_in_folder(const Path& folder, Notes& notes) {
  auto state = get_checkpoint_state(folder);
  if (state && main_file_of(state->latest)) {
    notes = std::move(state->notes);
    return state->latest;
  }
  if (is_saved_model(folder)) {
    Path prefix = folder / "variables" / "variables";
    if (storage::is_file(index_path(prefix)) || (storage::is_folder(folder / "variables") &&
                                                 !storage::names_in(folder / "variables").empty()))
      return prefix;
    throw Error(ErrorCode::NotFound, Location{folder}, "this SavedModel has no variables");
  }
  const std::vector<Path> prefixes = checkpoints_in(folder);
  if (state) {
    throw Error(ErrorCode::NotFound, Location{folder / state_file_name},
                fmt::format("the latest checkpoint, {}, is missing", state->latest.native()),
                suggest_among(prefixes));
  }
  if (prefixes.size() == 1) return prefixes.front();
  throw Error(prefixes.empty() ? ErrorCode::NotFound : ErrorCode::InvalidArgument, Location{folder},
              prefixes.empty()
                  ? "this folder holds no checkpoint"
                  : "this folder has no state file to say which checkpoint is the latest",
              suggest_among(prefixes));
}

/// On a web server, or without the right to list, a folder shows only by the files in it.
bool is_unlisted_folder(const Path& path) {
  return !storage::is_local(path) && !storage::is_file(path) &&
         (storage::is_file(path / state_file_name) || is_saved_model(path));
}

Path prefix_of(const Path& path, Notes& notes) {
  if (storage::is_file(index_path(path))) return path;
  if (storage::is_folder(path) || is_unlisted_folder(path)) return prefix_in_folder(path, notes);
  const std::string name = path.filename();
  if (name.ends_with(".index") || name.ends_with(".meta"))
    return path.native().substr(0, path.native().rfind('.'));
  if (const auto data = parse_data_file_name(name)) return path.parent_path() / data->prefix;
  if ((name == state_file_name || name.starts_with("saved_model.pb")) && storage::is_file(path) &&
      !main_file_of(path)) {
    return prefix_in_folder(storage::folder_of(path), notes);
  }
  return path;
}

/// Opens the V1 shards PREFIX-00000-of-N, or else says what is there in place of a checkpoint.
std::unique_ptr<TensorSource> open_without_main_file(const Path& prefix, Notes notes) {
  const storage::FileStatus status = storage::status_of(prefix);
  if (status.kind != storage::FileKind::Missing) {
    throw Error(
        ErrorCode::WrongKind, Location{prefix},
        status.size == 0 ? "the file is empty" : "this is not a checkpoint, or it is cut short",
        suggest_among({}));
  }
  storage::throw_if_denied(prefix);
  const Path folder = storage::folder_of(prefix);
  if (!storage::is_folder(folder))
    throw Error(ErrorCode::NotFound, Location{prefix}, "no such file or folder", "check the path");
  for (const std::string& name : storage::names_in(folder)) {
    const auto data = parse_data_file_name(name);
    if (data && data->prefix == prefix.filename()) {
      throw Error(ErrorCode::Truncated, Location{index_path(prefix)},
                  "the index is missing, and the data cannot be read without it",
                  formats::checkpoint_remedy);
    }
    const auto shard = storage::ShardName::parse_exact(name);
    if (shard && shard->stem == prefix.filename() && !v1_files(folder / name).empty()) {
      return open_v1(folder / name, std::move(notes));
    }
  }
  throw Error(ErrorCode::NotFound, Location{prefix}, "no such checkpoint",
              suggest_among(checkpoints_in(folder)));
}

std::unique_ptr<TensorSource> open_checkpoint(const Path& path) {
  Notes notes;
  const Path prefix = prefix_of(path, notes);
  if (storage::is_file(index_path(prefix))) return open_bundle(prefix, notes);
  if (main_file_of(prefix)) return open_v1(prefix, std::move(notes));
  return open_without_main_file(prefix, std::move(notes));
}

std::string_view without_output_number(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

/// The pairs of a stored name and a variable that one entry of an assignment map stands for.
std::vector<std::pair<std::string, const Variable*>> expand(const std::string& from,
                                                            const std::string& to,
                                                            const NamedVariables& variables) {
  if (from.ends_with('/') != to.ends_with('/')) {
    refuse(fmt::format("cannot assign {} to {}", quote(from), quote(to)),
           "end both in a slash for a scope, or neither for a variable");
  }
  std::vector<std::pair<std::string, const Variable*>> pairs;
  if (to.ends_with('/')) {
    const std::string scope = to == "/" ? "" : to;
    for (auto next = variables.lower_bound(scope);
         next != variables.end() && next->first.starts_with(scope); ++next) {
      pairs.emplace_back((from == "/" ? "" : from) + next->first.substr(scope.size()),
                         &next->second);
    }
  } else if (const auto found = variables.find(to); found != variables.end()) {
    pairs.emplace_back(from, &found->second);
  }
  if (pairs.empty())
    throw Error(ErrorCode::NotFound, "no variable of the program matches " + quote(to));
  return pairs;
}

}  // namespace

std::optional<std::string> Assignment::mismatch() const {
  if (stored->dtype == variable->dtype() && stored->shape == variable->shape()) return std::nullopt;
  return fmt::format("{} is {} {} in the checkpoint but {} {} in the program", quote(stored->name),
                     dtype_name(stored->dtype), stored->shape.to_string(),
                     dtype_name(variable->dtype()), variable->shape().to_string());
}

void tensor_bundle::fill_variables(const TensorSource& source,
                                   const std::vector<Assignment>& assignments) {
  const TraceSpan span("tfkeep restore");
  std::vector<TensorSource::Target> whole;
  std::vector<std::pair<std::string_view, const Variable::Part*>> sliced;
  for (const auto [stored, variable] : assignments) {
    for (const Variable::Part& part : variable->parts()) {
      if (part.tensor.shape() == stored->shape) {
        whole.push_back({stored->name, part.tensor});
      } else {
        sliced.emplace_back(stored->name, &part);
      }
    }
  }
  source.read_into(whole);
  for (const auto& [name, part] : sliced) source.read_slice_into(name, part->slice(), part->tensor);
}

std::unique_ptr<TensorSource> load_checkpoint(const Path& path) {
  const TraceSpan span("tfkeep load_checkpoint");
  const Look look;
  if (!storage::is_folder(path)) return open_checkpoint(path);
  // A manager may delete the latest while its files are being opened. Then there is a newer one.
  for (;;) {
    const std::optional<Path> latest = recorded_latest(path);
    try {
      std::unique_ptr<TensorSource> source = open_checkpoint(path);
      if (!latest || main_file_of(source->origin().path)) return source;
    } catch (const Error&) {
      if (recorded_latest(path) == latest) throw;
    }
  }
}

std::vector<TensorInfo> list_variables(const Path& path) {
  return load_checkpoint(path)->tensors();
}

Tensor load_variable(const Path& path, std::string_view name) {
  const auto checkpoint = load_checkpoint(path);
  return checkpoint->read(checkpoint->find(name) != nullptr ? name : without_output_number(name));
}

void init_from_checkpoint(const Path& path, const AssignmentMap& assignments,
                          const NamedVariables& variables) {
  const auto checkpoint = load_checkpoint(path);
  // A later entry overrides an earlier one, so that a scope can have exceptions.
  std::map<const Variable*, std::string> sources;
  for (const auto& [from, to] : assignments) {
    for (auto& [name, variable] : expand(from, to, variables)) sources[variable] = std::move(name);
  }
  std::vector<Assignment> checked;
  for (const auto& [name, variable] : variables) {
    const auto source = sources.find(&variable);
    if (source == sources.end()) continue;
    checked.push_back({&checkpoint->info(source->second), &variable});
    if (const auto mismatch = checked.back().mismatch()) {
      throw Error(ErrorCode::InvalidArgument, Location{checkpoint->origin().path}, *mismatch);
    }
  }
  fill_variables(*checkpoint, checked);
}

}  // namespace tfkeep
