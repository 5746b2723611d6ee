// A bundle's index, slices, strings and variants, and the object graph.

#include <tfkeep/checkpoint.pb.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/object_graph.h>
#include <tfkeep/tensor_catalog.h>

#include "formats/record/crc32c.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::bundle_target {
namespace {

using namespace formats;

/// The entry with the checksum of its bytes in `data`. Strings have another kind of checksum, which
/// is compared only once they are decoded.
std::string sealed(const std::string& value, std::string_view data) {
  proto::BundleEntry entry;
  if (!entry.ParseFromString(value) || entry.dtype() == static_cast<int>(DType::String) ||
      entry.dtype() == static_cast<int>(DType::Variant) ||
      static_cast<std::size_t>(entry.offset()) > data.size()) {
    return value;
  }
  const Bytes stored = bytes_of(data.substr(entry.offset(), entry.size()));
  entry.set_masked_crc(static_cast<std::uint32_t>(masked_crc(stored)));
  return entry.SerializeAsString();
}

void read_graph(const std::string& stored, const std::map<std::string, std::string>& entries) {
  NamedTensors tensors{{std::string(object_graph_key), Tensor::scalar(stored)}};
  for (const auto& [key, value] : entries) tensors.emplace(key, Tensor::scalar(std::int64_t{1}));
  const auto source = source_of(tensors);
  std::optional<ObjectGraph> graph;
  if (refusal_of([&] { graph = ObjectGraph::of(*source); })) return;
  const std::string written = graph->serialize();
  tensors.at(std::string(object_graph_key)) = Tensor::scalar(written);
  require(ObjectGraph::of(*source_of(tensors))->serialize() == written, "a graph comes back");
  const TensorCatalog catalog(*source, graph);
  refusal_of([&] { std::ignore = catalog.step(); });
  refusal_of([&] { std::ignore = catalog.select({{"*"}}); });
}

/// The parts are a graph, the data of every shard, and the index's keys and values in turn.
void run(std::string_view input, const Path& folder) {
  const Strings parts = parts_of(input);
  if (parts.size() < 2) return;
  std::map<std::string, std::string> entries;
  for (std::size_t at = 2; at + 1 < parts.size(); at += 2)
    entries[parts[at]] = parts[at].empty() ? parts[at + 1] : sealed(parts[at + 1], parts[1]);
  test::put_file(folder / "c.index", table_of(entries));
  for (const char* shard : {"00000-of-00001", "00000-of-00003", "00001-of-00003", "00002-of-00003"})
    test::put_file(folder / (std::string("c.data-") + shard), parts[1]);
  read_every_way(folder / "c");
  if (!parts[0].empty()) read_graph(parts[0], entries);
}

Strings seeds_from(const Path& file) {
  if (file.extension() != ".index") return {};
  Strings parts = keys_and_values_in(file);
  const Path prefix = Path(file).replace_extension();
  const Path data = prefix.native() + ".data-00000-of-00001";
  const bool is_small = exists(data) && file_size(data) < 4096;
  parts.insert(parts.begin(), {"", is_small ? test::contents_of(data) : std::string(128, '\1')});
  refusal_of([&] { parts[0] = load_variable(prefix, object_graph_key).strings()[0]; });
  return {joined(parts)};
}

// One variant, "ab".
const std::string variant = joined({"", test::from_hex("02 61 62 00 00 00 00"), "",
                                    test::from_hex("08 01"), "v", test::from_hex("08 15 28 07")});

const Registration registration("bundle", {run, seeds_from, {variant}});

}  // namespace
}  // namespace tfkeep::fuzz::bundle_target
