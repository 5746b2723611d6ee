#include "storage/scratch_file.h"

#include "base/buffer.h"
#include "storage/local/claim.h"

namespace tfkeep::storage {

ScratchFile::ScratchFile(const std::filesystem::path& folder) {
  const std::filesystem::path place =
      folder.empty() ? std::filesystem::temp_directory_path() : folder;
  const Claim hidden(place, FileKind::Folder);
  writer = file_system().create(hidden.path() / "scratch", 0600);
  reader = file_system().open(writer->path());
}

std::unique_ptr<File> copy_to_scratch(File& pipe) {
  ScratchFile scratch;
  const Buffer buffer(std::size_t{256} << 10);
  while (const std::size_t count = pipe.read(buffer.bytes())) {
    scratch.writer->write(buffer.bytes().first(count), File::Cache::Use);
  }
  scratch.reader->set_path(pipe.path());
  return std::move(scratch.reader);
}

}  // namespace tfkeep::storage
