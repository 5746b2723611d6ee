#include "storage/output_file.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <utility>

#include "storage/block_writer.h"
#include "storage/local/workspace.h"

namespace tfkeep::storage {

Error refusal_to_replace(const std::filesystem::path& target) {
  return {ErrorCode::AlreadyExists, Location{target}, "the output already exists",
          "choose another name, or ask to replace it (--force)"};
}

OutputFile::OutputFile(std::filesystem::path target, Existing existing, Workspace* workspace)
    : target_(std::move(target)), existing_(existing) {
  const bool is_in_set = workspace != nullptr || is_in_staged_tree(target_);
  const bool is_stdout = target_ == "-" || target_ == "/dev/stdout";
  if (!is_in_set && !is_stdout) clear_killed_writes(folder_of(target_), KilledSets::Leave);
  const FileStatus old = is_stdout ? FileStatus{FileKind::Other} : file_system().status(target_);
  const FileKind kind = old.kind;
  if (kind == FileKind::Folder || !target_.has_filename()) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output names a folder",
                "name a file in it");
  }
  if (kind == FileKind::Regular && existing == Existing::Refuse) throw refusal_to_replace(target_);

  if (kind == FileKind::Other) {
    file_ = open_device(is_stdout ? "-" : target_);
  } else if (!is_in_set) {
    // A private file must not become readable by being replaced.
    blaming(target_, [&] {
      claim_ = std::make_unique<Claim>(folder_of(target_), FileKind::Regular, old.permissions);
    });
    temporary_ = claim_->path();
  } else {
    if (workspace == nullptr) create_folders(folder_of(target_));
    temporary_ = workspace != nullptr ? workspace->fresh_path() : target_;
    blaming(target_, [&] { file_ = file_system().create(temporary_, old.permissions); });
  }
  // What is synced anyway reaches the disk twice as fast past the page cache.
  writer_ =
      std::make_unique<BlockWriter>(claim_ ? claim_->file() : *file_,
                                    temporary_.empty() ? File::Cache::Use : File::Cache::Bypass);
}

OutputFile::~OutputFile() = default;

void OutputFile::append(Bytes bytes) {
  blaming(target_, [&] { writer_->append(bytes); });
}

std::uint64_t OutputFile::size() const noexcept {
  return writer_ ? writer_->size() : finished_size_;
}

void OutputFile::finish() {
  if (!writer_) return;
  blaming(target_, [&] {
    writer_->flush();
    claim_ ? claim_->file().sync() : file_->close();  // Its lock is needed up to the rename.
  });
  finished_size_ = writer_->size();
  writer_.reset();
}

void OutputFile::commit() {
  finish();
  if (!claim_) return;
  throw_if_interrupted();
  try {
    file_system().rename(temporary_, target_, existing_);
  } catch (const Error& error) {
    throw error.code() == ErrorCode::AlreadyExists ? refusal_to_replace(target_)
                                                   : error.at({target_});
  }
  claim_->keep();
  blaming(target_, [&] { claim_->file().close(); });
  file_system().sync_folder(folder_of(target_));
  claim_.reset();
}

void write_file(const std::filesystem::path& path, std::string_view content,
                OutputFile::Existing existing) {
  OutputFile file(path, existing);
  file.append(content);
  file.commit();
}

}  // namespace tfkeep::storage
