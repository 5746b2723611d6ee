#include "storage/output_file.h"

#include <utility>

#include "base/threads/look.h"
#include "storage/streams.h"

namespace tfkeep::storage {
namespace {

bool is_stdout(const Path& target) { return target == "-" || target == "/dev/stdout"; }

FileKind kind_of_target(const Path& target) {
  return is_stdout(target) ? FileKind::Other : status_of(target).kind;
}

void require_room_at(const Path& target, FileKind found, Existing existing) {
  if (found == FileKind::Folder || !target.has_filename()) {
    throw Error(ErrorCode::InvalidArgument, Location{target}, "the output names a folder",
                "name a file in it");
  }
  if (found == FileKind::Regular && existing == Existing::Refuse) throw refusal_to_replace(target);
}

}  // namespace

OutputFile::OutputFile(const Destination& destination, Existing existing)
    : target_(destination.path), existing_(existing) {
  const Look look;
  const FileKind found = kind_of_target(target_);
  if (found == FileKind::Other) {
    file_.writer = open_stream(is_stdout(target_) ? "-" : target_);
    blocks_ = std::make_unique<BlockWriter>(*file_.writer);
    return;
  }
  clear_killed_writes(folder_of(target_), KilledCommits::Leave);
  require_room_at(target_, found, existing);
  own_output_ = begin_output(destination);
  join(*own_output_);
}

OutputFile::OutputFile(Output& output, Path target) : target_(std::move(target)) { join(output); }

void OutputFile::join(Output& output) {
  output_ = &output;
  file_ = output.add(target_);
  blocks_ = std::make_unique<BlockWriter>(*file_.writer);
}

void OutputFile::finish() {
  if (!blocks_) return;
  blocks_->flush();
  file_.writer->close();
  finished_size_ = blocks_->size();
  blocks_.reset();
}

void OutputFile::commit() {
  finish();
  if (!own_output_) return;
  own_output_->commit(
      [&] { return Plan{.files = {{number(), target_.filename()}}, .existing = existing_}; });
  own_output_.reset();
}

bool is_stream(const Path& target) { return kind_of_target(target) == FileKind::Other; }

void require_room(const Path& target, Existing existing) {
  require_room_at(target, status_of(target).kind, existing);
}

Error refusal_to_replace(const Path& target) {
  return {ErrorCode::AlreadyExists, Location{target}, "the output already exists",
          "choose another name, or ask to replace it (--force)"};
}

void write_file(const Path& path, std::string_view content, Existing existing) {
  OutputFile file(path, existing);
  file.append(content);
  file.commit();
}

FileNumber add_file(Output& output, const Path& path, std::string_view content) {
  const auto [number, writer] = output.add(path);
  writer->write(bytes_of(content));
  writer->close();
  return number;
}

}  // namespace tfkeep::storage
