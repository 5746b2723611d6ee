// Safetensors, the index of a set of them, and the tensors that tfkeep carries in their metadata.

#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::safetensors_target {
namespace {

/// The parts are the header, the data, and perhaps an index.
void run(std::string_view input, const Path& folder) {
  Strings parts = parts_of(input);
  parts.resize(3);
  std::string length(sizeof(std::uint64_t), '\0');
  store<std::uint64_t>(length.data(), parts[0].size());
  test::put_file(folder / "a.safetensors", length + parts[0] + parts[1]);
  read_every_way(folder / "a.safetensors");
  if (parts[2].empty()) return;
  test::put_file(folder / "set.safetensors.index.json", parts[2]);
  read_every_way(folder / "set.safetensors");
}

const Registration registration(
    "safetensors",
    {run,
     nullptr,
     {joined({R"({"w":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
              R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[8,9]}})",
              "12345678\1", R"({"metadata":{},"weight_map":{"w":"a.safetensors"}})"}),
      joined({R"({"__metadata__":{"format":"pt","tfkeep:s":"string;2,;6162,,","tfkeep:q":"qint8"},)"
              R"("q":{"dtype":"I8","shape":[2],"data_offsets":[0,2]}})",
              "12"})}});

}  // namespace
}  // namespace tfkeep::fuzz::safetensors_target
