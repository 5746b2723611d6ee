// PyTorch's files, and the pickles in them.

#include "formats/compression/zip.h"
#include "storage/output_file.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::torch_target {
namespace {

/// The parts are the pickle and its storages, which get their checksums.
void write_archive(const Path& path, const Strings& parts) {
  storage::OutputFile output(path, storage::Existing::Refuse);
  formats::ZipWriter zip(output);
  for (std::size_t at = 0; at < parts.size(); ++at) {
    zip.begin_member(at == 0 ? "a/data.pkl" : "a/data/" + std::to_string(at - 1), parts[at].size());
    zip.append(bytes_of(parts[at]));
  }
  zip.finish();
  output.commit();
}

void run(std::string_view input, const Path& folder) {
  const Path path = folder / "state";
  take_choice(input) == 'Z' ? write_archive(path, parts_of(input)) : test::put_file(path, input);
  read_every_way(path);
}

Strings seeds_from(const Path& path) {
  if (path.extension() != ".pt" && path.extension() != ".pth" && path.extension() != ".ckpt")
    return {};
  Strings seeds{"F" + test::contents_of(path)};
  refusal_of([&] {
    const auto file = storage::open_file(path);
    Strings parts;
    for (const formats::ZipMember& member : formats::list_zip(*file)) {
      if (member.name.find("/data") != std::string::npos)
        parts.push_back(formats::head_of(*file, member, member.size));
    }
    seeds.push_back("Z" + joined(parts));
  });
  return seeds;
}

const Registration registration("torch", {run, seeds_from});

}  // namespace
}  // namespace tfkeep::fuzz::torch_target
