// The C++ side of test_training.py and test_embeddings.py. Tensors come and go in files.

#include <tfkeep/checkpoint_apply.h>
#include <tfkeep/cluster.h>
#include <tfkeep/embedding_tables.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/tensor_files.h>
#include <tfkeep/testing.h>

#include <iostream>
#include <string>
#include <vector>

#include "storage/store.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

std::string text_in(const Path& path) { return storage::read_file(path, 1 << 24); }

/// Restores FOLDER, steps with the gradients "STEP/WEIGHT" in gradients.npz, and saves again.
void optimize(const Path& folder) {
  const OptimizerConfig config = OptimizerConfig::parse(text_in(folder / "config.json"));
  const NamedTensors gradients = open_tensors(folder / "gradients.npz")->read_all();
  Checkpoint checkpoint;
  std::vector<Tensor> weights;
  for (const std::string name : {"a", "b"}) {
    const Tensor& like = gradients.at("0/" + name);
    checkpoint.add(name, weights.emplace_back(Tensor::zeros(like.dtype(), like.shape())));
  }
  Optimizer optimizer(config.kind.value(), config.settings);
  optimizer.build(weights);
  optimizer.track(checkpoint);
  checkpoint.restore(folder).assert_consumed();
  for (int step = 0; gradients.contains(std::to_string(step) + "/a"); ++step) {
    const auto second = gradients.find(std::to_string(step) + "/b");
    optimizer.apply_gradients({gradients.at(std::to_string(step) + "/a"),
                               second != gradients.end() ? Gradient(second->second) : Gradient()});
  }
  checkpoint.save(folder / "ckpt");
}

NamedTensors look_up(const Path& folder) {
  const NamedTensors in = open_tensors(folder / "inputs.npz")->read_all();
  const Variable table = load_table(*open_tensors(folder / "table"), "table");
  const SparseIds sparse{in.at("indices"), in.at("values"), {6, 4}, in.at("weights")};
  const SparseIds unweighted{in.at("indices"), in.at("values"), {6, 4}};
  const SparseIds valid{in.at("indices"), in.at("valid_values"), {6, 4}};
  const RaggedIds ragged{in.at("row_splits"), in.at("valid_values"), in.at("weights")};

  NamedTensors out;
  const LookupOptions by_mod{PartitionStrategy::Mod, 1.5};
  out["div"] = embedding_lookup(table, in.at("ids"));
  out["mod"] = embedding_lookup(table, in.at("ids"), by_mod);
  out["unique"] = embedding_lookup_unique(table, in.at("ids"), by_mod);
  out["repartitioned"] =
      embedding_lookup(repartition(table, fixed_size_partitioner(2), PartitionStrategy::Mod),
                       in.at("ids"), {.max_norm = 1.5});
  for (const auto& [name, combiner] :
       {std::pair("mean", Combiner::Mean), {"sum", Combiner::Sum}, {"sqrtn", Combiner::SqrtN}}) {
    const std::string scope = std::string(name) + "/";
    out[scope + "weighted"] = safe_embedding_lookup_sparse(table, sparse, {combiner});
    out[scope + "default"] = safe_embedding_lookup_sparse(table, unweighted, {combiner, 3, by_mod});

    const std::vector<TableConfig> configs{{"t", table.shape()[0], table.shape()[1], combiner}};
    const std::vector<FeatureConfig> features{{"dense", "t"},
                                              {"sparse", "t"},
                                              {"ragged", "t"},
                                              {"sequence", "t", 3},
                                              {"ragged_sequence", "t", 2}};
    const FeatureInputs inputs{{"dense", in.at("ids")},
                               {"sparse", sparse},
                               {"ragged", ragged},
                               {"sequence", valid},
                               {"ragged_sequence", RaggedIds{ragged.row_splits, ragged.ids}}};
    const NamedTensors served = serving_embedding_lookup(inputs, {{"t", table}}, configs, features);
    for (const auto& [feature, activations] : served) out[scope + feature] = activations;

    // With the activations as their own gradients, the loss is half the sum of their squares.
    EmbeddingTables trained(configs, features, {table_rules::Adagrad{0.5}});
    open_tensors(folder / "table")->read_into("table", trained.tables().at("t").parts()[0].tensor);
    trained.apply_gradients(inputs, trained.lookup(inputs));
    out[scope + "trained"] = trained.tables().at("t").parts()[0].tensor;
  }
  return out;
}

}  // namespace
}  // namespace tfkeep

int main(int count, char** words) try {
  using namespace tfkeep;
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::string& verb = arguments.at(0);
  const Path path = arguments.at(1);
  if (verb == "optimize") optimize(path);
  if (verb == "look-up") save_tensors(source_of(look_up(path)), path / "outputs.npz");
  if (verb == "compare-graphs") assert_equal_graph_def(text_in(path), text_in(arguments.at(2)));
  if (verb == "next-task") {
    ServerDef server = ServerDef::parse(text_in(path));
    server.task_index = ClusterSpec(server.cluster).task_indices(server.job_name).back();
    std::cout << server.serialize();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
