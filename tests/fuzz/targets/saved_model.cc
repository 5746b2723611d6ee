// The tags and signatures in a SavedModel's saved_model.pb.

#include <tfkeep/signatures.h>

#include <algorithm>

#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::saved_model_target {
namespace {

void run(std::string_view input, const Path& folder) {
  const Path program = folder / "saved_model.pb";
  test::put_file(program, input);
  std::vector<TaggedGraph> graphs;
  if (const auto refusal = refusal_of([&] { graphs = read_signatures(program); }))
    return require(refusal->path() == program, "an error names the file");
  require(!graphs.empty(), "a program has a graph");
  for (const TaggedGraph& graph : graphs) {
    require(std::ranges::is_sorted(graph.signatures, {}, &Signature::name),
            "signatures are in order");
  }
  test::put_file(program, input.substr(0, input.size() - 1));
  require(refusal_of([&] { read_signatures(program); }).has_value(), "a cut is noticed");
}

Strings seeds_from(const Path& file) {
  if (file.filename() != "saved_model.pb") return {};
  return {test::contents_of(file)};
}

// The tag "serve" and a signature "f", from float32 [-1, 3] "x" to a sparse "y" of unknown rank.
const std::string one_signature = test::from_hex(
    "08 01 12 44 0a 07 22 05 73 65 72 76 65 2a 39 0a 01 66 12 34 "
    "0a 1f 0a 01 78 12 1a 0a 03 78 3a 30 10 01 1a 11 "
    "12 0b 08 ff ff ff ff ff ff ff ff ff 01 12 02 08 03 "
    "12 0d 0a 01 79 12 08 10 09 1a 02 18 01 22 00 1a 02 6d 65");

const Registration registration("saved_model", {run, seeds_from, {one_signature}});

}  // namespace
}  // namespace tfkeep::fuzz::saved_model_target
