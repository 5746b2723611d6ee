#include "tensor_bundle/folder/state_file.h"

#include <fmt/core.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <tfkeep/checkpoint.pb.h>

#include <algorithm>
#include <set>

#include "base/paths.h"
#include "base/threads/forks.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

namespace protobuf = google::protobuf;

constexpr std::uint64_t largest_state_file = std::uint64_t{64} << 20;
constexpr const char* state_remedy =
    "correct the file, or name a checkpoint in its folder by its prefix";

struct FirstComplaint final : protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty())
      text = fmt::format("line {}: {}", line + 1,
                         message.substr(0, message.find_last_not_of('.') + 1));
  }
  std::string text;
};

std::string text_format_of(const protobuf::Message& message) {
  const PostponedForks postponed;  // The text format takes global locks.
  std::string text;
  protobuf::TextFormat::PrintToString(message, &text);
  return text;
}

}  // namespace

void tensor_bundle::read_text_message(const Path& path, protobuf::Message& message,
                                      const char* remedy) {
  std::string text = storage::read_file(path, largest_state_file);
  // Windows editors add this, and people do edit these files.
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  FirstComplaint complaint;
  const PostponedForks postponed;  // The text format takes global locks.
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaint);
  if (!parser.MergeFromString(text, &message))
    throw Error(ErrorCode::Corrupt, Location{path}, complaint.text, remedy);
}

void tensor_bundle::write_text_message(const Path& path, const protobuf::Message& message,
                                       storage::FolderUpdate& update) {
  update.put(path, text_format_of(message));
}

Path tensor_bundle::recorded_prefix(const Path& folder, const std::string& recorded,
                                    std::vector<std::string>* notes) {
  if (recorded.find_first_of("/\\") == std::string::npos) return folder / recorded;
  // The path may come from Windows.
  Path beside = folder / recorded.substr(recorded.find_last_of("/\\") + 1);
  const bool is_absolute = Path(recorded).is_absolute() || storage::is_url(recorded);
  Path prefix = is_absolute ? Path(recorded) : folder / recorded;
  // A file's content never leads from a disk to the network, or from one bucket to another.
  if (!storage::is_in_same_place(prefix, folder)) return beside;
  const auto is_there = [](const Path& path) {
    try {
      if (storage::is_local(path) && !storage::is_folder(storage::folder_of(path))) return false;
    } catch (const Error&) {
      return false;  // The folder that this one was copied from may be another user's.
    }
    return main_file_of(path).has_value();
  };
  const auto relative = name_inside(folder, prefix);
  const bool gone = !is_there(prefix);
  // A copied folder's state file still names the originals.
  if ((gone || (!relative && is_absolute)) && is_there(beside)) {
    if (notes != nullptr)
      notes->push_back(fmt::format("the state file names {}, which is {}; using {}", recorded,
                                   gone ? "gone" : "in another folder", as_named(beside).native()));
    return beside;
  }
  return relative ? folder / *relative : prefix;
}

std::string tensor_bundle::recorded_name(const Path& folder, const Path& prefix) {
  const std::optional<Path> name = name_inside(folder, prefix);
  return name ? *name : storage::absolute_path(as_named(prefix));
}

std::optional<Path> tensor_bundle::name_inside(const Path& folder, const Path& prefix) {
  if (Path name = prefix.filename(); prefix.native() == folder.native() + "/" + name.native())
    return name;
  storage::Store& store = storage::store_of(folder);
  if (&storage::store_of(prefix) != &store) return std::nullopt;
  const Path between =
      store.real_path(storage::folder_of(prefix)).lexically_relative(store.real_path(folder));
  if (between.empty() || *between.begin() == "..") return std::nullopt;
  return (between / prefix.filename()).lexically_normal();
}

std::optional<CheckpointState> get_checkpoint_state(const Path& folder) {
  const Path path = folder / state_file_name;
  if (!storage::is_file(path)) return std::nullopt;
  proto::CheckpointState message;
  read_text_message(path, message, state_remedy);
  if (message.model_checkpoint_path().empty()) {
    throw Error(ErrorCode::Corrupt, Location{path}, "the state file names no checkpoint",
                state_remedy);
  }
  CheckpointState state{.last_preserved_time = message.last_preserved_timestamp()};
  state.latest = recorded_prefix(folder, message.model_checkpoint_path(), &state.notes);
  const bool timed =
      message.all_model_checkpoint_timestamps_size() == message.all_model_checkpoint_paths_size();
  std::set<Path> seen;
  for (int index = message.all_model_checkpoint_paths_size(); index-- > 0;) {
    CheckpointState::Entry entry{
        recorded_prefix(folder, message.all_model_checkpoint_paths(index))};
    if (timed) entry.time = message.all_model_checkpoint_timestamps(index);
    if (seen.insert(entry.prefix).second) state.all.push_back(std::move(entry));
  }
  std::reverse(state.all.begin(), state.all.end());
  return state;
}

std::optional<CheckpointState> tensor_bundle::readable_state(const Path& folder,
                                                             std::optional<Error>* fault) {
  try {
    return get_checkpoint_state(folder);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt) throw;
    if (fault != nullptr) *fault = error;
    return std::nullopt;
  }
}

std::optional<Path> tensor_bundle::recorded_latest(const Path& folder) {
  const auto state = readable_state(folder);
  return state ? std::optional(state->latest) : std::nullopt;
}

std::vector<Path> tensor_bundle::newest_first(const CheckpointState& state) {
  const auto& all = state.all;
  auto entry =
      std::ranges::find(all.rbegin(), all.rend(), state.latest, &CheckpointState::Entry::prefix);
  entry = entry == all.rend() ? all.rbegin() : std::next(entry);
  std::vector<Path> prefixes{state.latest};
  for (; entry != all.rend(); ++entry) prefixes.push_back(entry->prefix);
  return prefixes;
}

void tensor_bundle::write_checkpoint_state(const Path& folder, const CheckpointState& state,
                                           storage::FolderUpdate& update) {
  proto::CheckpointState message;
  message.set_model_checkpoint_path(recorded_name(folder, state.latest));
  const bool timed =
      std::ranges::all_of(state.all, [](const auto& entry) { return entry.time.has_value(); });
  for (const auto& [prefix, time] : state.all) {
    message.add_all_model_checkpoint_paths(recorded_name(folder, prefix));
    if (timed) message.add_all_model_checkpoint_timestamps(*time);
  }
  message.set_last_preserved_timestamp(state.last_preserved_time);
  write_text_message(folder / state_file_name, message, update);
}

}  // namespace tfkeep
