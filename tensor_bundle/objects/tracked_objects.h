#pragma once

#include <tfkeep/checkpoint.h>
#include <tfkeep/object_graph.h>

#include <set>
#include <string>
#include <vector>

#include "tensor_bundle/objects/guard.h"

namespace tfkeep {

/// The objects under a root, numbered and keyed as TensorFlow does it: breadth first, then slots.
class Trackable::Tree {
 public:
  explicit Tree(const Trackable& root);

  /// Everything to save, by key, the graph included. The variables' memory is shared.
  [[nodiscard]] NamedVariables values() const;
  /// Gives the copies among them their values.
  void fetch_mirrors() const;

  /// The keys of the variables that nothing changes while they are saved.
  [[nodiscard]] std::set<std::string_view> snapshots() const;

  /// What the objects are guarded with.
  [[nodiscard]] std::set<Gate*> gates() const;

  /// Calls `after_variables` between filling those and running the objects' own code.
  RestoreReport restore(const TensorSource& checkpoint, const std::optional<ObjectGraph>& stored,
                        const CheckpointOptions& options,
                        const std::function<void()>& after_variables) const;

 private:
  using Partners = std::vector<std::optional<std::size_t>>;
  /// What the objects that restore themselves take on.
  struct Plans {
    std::set<std::size_t> covered;  ///< The nodes below those objects.
    std::vector<const TensorInfo*> used;
    std::vector<std::function<void()>> fills;
  };

  std::size_t add_node(const Trackable& object, std::string path);
  /// For each node here, the node of `stored` that the same names lead to. Reports a trained weight
  /// whose names lead to several.
  [[nodiscard]] Partners pair_with(const ObjectGraph& stored, RestoreReport& report) const;
  [[nodiscard]] Plans plan_restores(const TensorSource& checkpoint, const ObjectGraph& stored,
                                    const Partners& partners, RestoreReport& report) const;
  /// Where the program has one variable under several names and the checkpoint has several: its
  /// node, with each value but the first.
  [[nodiscard]] std::vector<std::pair<std::size_t, const TensorInfo*>> second_values(
      const TensorSource& checkpoint, const ObjectGraph& stored, const Partners& partners,
      const Plans& plans) const;
  /// Reports what is stored under a container, or under an empty object, and has no place in it.
  void report_left_out(const TensorSource& checkpoint, const ObjectGraph& stored,
                       const Partners& partners, const Plans& plans,
                       const std::set<const TensorInfo*>& used, RestoreReport& report) const;
  /// For each node here, the tensor that holds its value, or null.
  [[nodiscard]] std::vector<const TensorInfo*> find_values(const TensorSource& checkpoint,
                                                           const std::optional<ObjectGraph>& stored,
                                                           const Partners& partners) const;

  ObjectGraph graph_;
  std::vector<const Trackable*> objects_;
  std::vector<std::string> paths_;
  std::size_t first_slot_ = 0;
};

}  // namespace tfkeep
