#include "storage/scratch_file.h"

#include "base/buffer.h"
#include "storage/local/claim.h"
#include "storage/local/mount.h"

namespace tfkeep::storage {

ScratchFile::ScratchFile(const Path& folder) {
  // A mounted bucket cannot read a file that has no name.
  const bool is_fit = !folder.empty() && is_local(folder) && !fuse_device_of(folder);
  const Path place = is_fit ? folder : std::filesystem::temp_directory_path();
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
