#pragma once

// The state file, `checkpoint`, and what it shares with the ledger beside it.

#include <tfkeep/checkpoint_state.h>
#include <tfkeep/error.h>

#include <optional>
#include <string>
#include <vector>

#include "storage/store.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace tfkeep::tensor_bundle {

/// Like get_checkpoint_state(), but a damaged file counts as none, and its error goes to `fault`.
std::optional<CheckpointState> readable_state(const Path& folder,
                                              std::optional<Error>* fault = nullptr);

/// What the state file calls the latest, whether or not it exists. A manager changes that before it
/// deletes the checkpoint, so a reader that finds one gone can tell whether to look again.
std::optional<Path> recorded_latest(const Path& folder);

/// The latest, and then those that were listed before it, newest first. Any after it were rolled
/// back by hand.
std::vector<Path> newest_first(const CheckpointState& state);

/// Durable. Prefixes inside the folder are written relative to it, so that it can be moved.
void write_checkpoint_state(const Path& folder, const CheckpointState& state,
                            storage::FolderUpdate& update);

/// `prefix` relative to `folder`, if it lies inside it once symbolic links are followed.
std::optional<Path> name_inside(const Path& folder, const Path& prefix);

/// How a file in `folder` records a prefix, and back. Each checkpoint in the folder gets one
/// spelling, so that prefixes can be compared.
std::string recorded_name(const Path& folder, const Path& prefix);
Path recorded_prefix(const Path& folder, const std::string& recorded,
                     std::vector<std::string>* notes = nullptr);

/// Protobuf's text format. Throws Corrupt, with `remedy`, for a file that it cannot parse.
void read_text_message(const Path& path, google::protobuf::Message& message, const char* remedy);
void write_text_message(const Path& path, const google::protobuf::Message& message,
                        storage::FolderUpdate& update);

}  // namespace tfkeep::tensor_bundle
