#include "base/output_file.h"

#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <random>
#include <utility>

#include "base/block_writer.h"

namespace tfkeep {
namespace {

constexpr std::string_view temporary_prefix = ".tfkeep-partial-";
constexpr std::size_t temporary_digits = 16;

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

OutputFile::OutputFile(std::filesystem::path target, Existing existing,
                       const std::filesystem::path& staging)
    : target_(std::move(target)), existing_(existing) {
  const bool is_stdout = target_ == "-" || target_ == "/dev/stdout";
  const FileStatus old = is_stdout ? FileStatus{FileKind::Other} : file_system().status(target_);
  const FileKind kind = old.kind;
  if (kind == FileKind::Folder || !target_.has_filename()) {
    throw Error(ErrorCode::InvalidArgument, Location{target_}, "the output names a folder",
                "name a file in it");
  }
  if (kind == FileKind::Regular && existing == Existing::Refuse) throw refusal_to_replace(target_);

  if (kind == FileKind::Other) {
    file_ = is_stdout ? standard_output() : open_device(target_);
  } else {
    create_folders(folder_of(target_));
    temporary_ = temporary_path_in(staging.empty() ? folder_of(target_) : staging);
    // A private file must not become readable by being replaced.
    blaming_target([&] { file_ = file_system().create(temporary_, old.permissions); });
  }
  // What is synced anyway reaches the disk twice as fast past the page cache.
  writer_ = std::make_unique<BlockWriter>(
      *file_, temporary_.empty() ? File::Cache::Use : File::Cache::Bypass);
}

OutputFile::~OutputFile() {
  writer_.reset();
  file_.reset();
  if (!temporary_.empty()) discard(temporary_);
}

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
    if (!temporary_.empty()) file_->sync();
    file_->close();
  });
  finished_size_ = writer_->size();
  writer_.reset();
}

void OutputFile::publish_as(const std::filesystem::path& name) {
  if (temporary_.empty()) return;
  try {
    blaming_target([&] { file_system().rename(temporary_, name, existing_); });
  } catch (const Error& error) {
    if (error.code() == ErrorCode::AlreadyExists) throw refusal_to_replace(name);
    throw;
  }
  temporary_.clear();
}

void OutputFile::commit() {
  finish();
  if (temporary_.empty()) return;
  throw_if_interrupted();
  publish();
  file_system().sync_folder(folder_of(target_));
}

void write_file(const std::filesystem::path& path, std::string_view content,
                OutputFile::Existing existing) {
  OutputFile file(path, existing);
  file.append(content);
  file.commit();
}

std::filesystem::path temporary_path_in(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}", temporary_prefix, random(), random());
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(temporary_prefix) &&
         name.size() == temporary_prefix.size() + temporary_digits;
}

}  // namespace tfkeep
