#include "storage/scratch_file.h"

#include "base/buffer.h"
#include "storage/local/claim.h"

namespace tfkeep::storage {

ScratchFile::ScratchFile(const Path& folder) {
  const Path place =
      !folder.empty() && is_local(folder) ? folder : std::filesystem::temp_directory_path();
  reporting_as(place, [&] {
    const Claim hidden(place, FileKind::Folder);  // Its end takes the name from the open file.
    std::unique_ptr<DiskFile> created = disk().create(hidden.path() / "scratch", 0600);
    reader = disk().open(created->path());
    reader->set_path(place);
    created->set_path(place);
    writer = std::move(created);
  });
}

std::unique_ptr<File> copy_to_scratch(File& pipe) {
  ScratchFile scratch;
  const Buffer buffer(std::size_t{256} << 10);
  while (const std::size_t count = pipe.read(buffer.bytes()))
    scratch.writer->write(buffer.bytes().first(count));
  scratch.reader->set_path(pipe.path());
  return std::move(scratch.reader);
}

}  // namespace tfkeep::storage
