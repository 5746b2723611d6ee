#include "base/output_file.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <utility>

#include "base/block_writer.h"
#include "base/workspace.h"

namespace tfkeep {
namespace {

/// Once for a run of files in one folder, which would otherwise take quadratic time.
void clear_killed_writes_once(const std::filesystem::path& folder) {
  thread_local std::filesystem::path cleared;
  if (std::exchange(cleared, folder) != folder) clear_killed_writes(folder);
}

}  // namespace

Error refusal_to_replace(const std::filesystem::path& target) {
  return {ErrorCode::AlreadyExists, Location{target}, "the output already exists",
          "choose another name, or ask to replace it (--force)"};
}

template <class Action>
void OutputFile::blaming_target(Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (!temporary_.empty() && error.path() == temporary_) throw error.at(Location{target_});
    throw;
  }
}

OutputFile::OutputFile(std::filesystem::path target, Existing existing, Workspace* workspace)
    : target_(std::move(target)), existing_(existing) {
  const bool is_in_set = workspace != nullptr || is_temporary_path(target_);
  const bool is_stdout = target_ == "-" || target_ == "/dev/stdout";
  if (!is_in_set && !is_stdout) clear_killed_writes_once(folder_of(target_));
  const FileStatus old = is_stdout ? FileStatus{FileKind::Other} : file_system().status(target_);
  const FileKind kind = old.kind;
  if (kind == FileKind::Folder || !target_.has_filename()) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output names a folder",
                "name a file in it");
  }
  if (kind == FileKind::Regular && existing == Existing::Refuse) throw refusal_to_replace(target_);

  if (kind == FileKind::Other) {
    file_ = open_device(is_stdout ? "-" : target_);
  } else {
    if (!is_in_set) workspace = (own_workspace_ = std::make_unique<Workspace>(target_)).get();
    if (workspace == nullptr) create_folders(folder_of(target_));
    temporary_ = workspace != nullptr ? workspace->fresh_path() : target_;
    // A private file must not become readable by being replaced.
    blaming_target([&] { file_ = file_system().create(temporary_, old.permissions); });
  }
  // What is synced anyway reaches the disk twice as fast past the page cache.
  writer_ = std::make_unique<BlockWriter>(
      *file_, temporary_.empty() ? File::Cache::Use : File::Cache::Bypass);
}

OutputFile::~OutputFile() = default;

void OutputFile::append(Bytes bytes) {
  blaming_target([&] { writer_->append(bytes); });
}

std::uint64_t OutputFile::size() const noexcept {
  return writer_ ? writer_->size() : finished_size_;
}

void OutputFile::finish() {
  if (!writer_) return;
  blaming_target([&] {
    writer_->flush();
    if (own_workspace_) file_->sync();
    file_->close();
  });
  finished_size_ = writer_->size();
  writer_.reset();
}

void OutputFile::commit() {
  finish();
  if (!own_workspace_) return;
  throw_if_interrupted();
  try {
    file_system().rename(temporary_, target_, existing_);
  } catch (const Error& error) {
    throw error.code() == ErrorCode::AlreadyExists ? refusal_to_replace(target_)
                                                   : error.at({target_});
  }
  file_system().sync_folder(folder_of(target_));
  own_workspace_.reset();
}

void write_file(const std::filesystem::path& path, std::string_view content,
                OutputFile::Existing existing) {
  OutputFile file(path, existing);
  file.append(content);
  file.commit();
}

}  // namespace tfkeep
