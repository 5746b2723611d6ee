// The state file, and the parsers of names, subscripts and single values.

#include <tfkeep/checkpoint_state.h>
#include <tfkeep/device.h>
#include <tfkeep/table_import.h>
#include <tfkeep/tensor_text.h>

#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "cli/values.h"
#include "events/file_names.h"
#include "formats/text/json/json_reader.h"
#include "storage/shard_names.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/ledger.h"
#include "tensor_bundle/folder/state_file.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::short_text_target {
namespace {

using namespace storage;
using namespace formats;
using namespace tensor_bundle;
using namespace checkpoints;
using namespace events;

void read_state(std::string_view text, const Path& folder) {
  test::put_file(folder / "checkpoint", text);
  test::put_file(folder / "checkpoint.metrics", text);
  refusal_of([&] { latest_checkpoint(folder); });
  refusal_of([&] {
    for (const auto& [name, series] : Ledger(folder, readable_state(folder)).series)
      std::ignore = series.best();
  });
}

void select(std::string_view subscript) {
  const Shape shape{3, 1, 4};
  Selection selection;
  if (refusal_of([&] { selection = Selection::parse(subscript, shape); })) return;
  require(selection.shape().element_count() <= shape.element_count(), "a selection is a part");
  print_tensor(*source_of({{"t", Tensor::zeros(DType::Int8, shape)}}), "t", selection, {},
               [](std::string_view) {});
}

void read_name(const std::string& name) {
  for (const auto& shard : {ShardName::parse(name), ShardName::parse_set(name)})
    require(!shard || shard->index <= shard->count, "a shard is counted from 0 or from 1");
  parse_data_file_name(name);
  require(name.empty() || split_path(escape_edge_name(name)) == Strings{name},
          "an edge's name comes back");
  require(is_utf8(quote(name)) && printable(name).find('\x1b') == std::string::npos,
          "quoted text is safe for a terminal");
  refusal_of([&] {
    const Device device = Device::parse(name);
    require(Device::parse(device.to_string()) == device, "a device's name comes back");
  });
  refusal_of([&] { as_dtype(name); });
  refusal_of([&] { require(cli::parse_byte_size(name, "--size") > 0, "a size is not zero"); });
  parse_scalar(name);
  decode_base64(name);
}

void follow_event_file(const std::string& name, const Path& folder) {
  const std::string earlier = "events.out.tfevents." + escaped_file_name(name).substr(0, 200);
  test::put_file(folder / earlier, "");
  require(is_event_file_name(next_event_file_name(folder, "")), "TensorBoard finds the next file");
}

void run(std::string_view input, const Path& folder) {
  const unsigned kind = take_choice(input);
  if (kind == 'S') return read_state(input, folder);
  if (kind == '[') return select(input);
  if (kind == 'E') return follow_event_file(std::string(input), folder);
  read_name(std::string(input));
}

Strings seeds_from(const Path& file) {
  if (file.filename() != "checkpoint") return {};
  return {"S" + test::contents_of(file)};
}

const Registration registration(
    "short_text", {run,
                   seeds_from,
                   {R"(Smodel_checkpoint_path: "C:\\runs\\v1-?????-of-00002")",
                    R"(Skeep_best: 1 checkpoint { name: "a/ckpt-1" metric: 0.5 held: true })",
                    "[[0:3:2, ..., -1]", "[::-1", "Ntrain-00002-of-00004.gz", "Ntrain@4",
                    "Nc.data-00000-of-00001", "Ncuda:1", "Nbfloat16", "N-1.5e3", "N/w==", "N1.5GiB",
                    "E9999999990.~000001.host"}});

}  // namespace
}  // namespace tfkeep::fuzz::short_text_target
