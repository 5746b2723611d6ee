#pragma once

#include <tfkeep/object_graph.h>
#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

std::string_view role_name(Role role) noexcept;

/// Chooses tensors by name. A pattern matches a stored key, a readable name or a weight's path
/// in the model, or any run of its parts, which "/" and "." separate: "bias", "encoder/dense" and
/// "layer_*" all match "encoder/dense/layer_1/bias". `*`, `?` and `[abc]` are as in the shell.
struct NameFilter {
  std::vector<std::string> include;  ///< Empty includes all.
  std::vector<std::string> exclude;
};

/// The training step, if the checkpoint holds a counter that is known to be one, or its
/// trainer's state does.
std::optional<std::int64_t> stored_step(const TensorSource& source);

/// What each tensor of a checkpoint is for, and what people called it. An object-based checkpoint
/// is judged by its graph, never by its keys; a name-based one by its framework's standard names.
class TensorCatalog {
 public:
  struct Entry {
    const TensorInfo* tensor;
    Role role = Role::Weight;
    /// The variable's own name if the graph gives one, or one made of the names of Keras's
    /// layers; otherwise empty.
    std::string readable_name;
    /// Its node in the graph, if it has one.
    std::optional<std::size_t> node;
    bool shares_readable_name = false;
    /// Whether it is a narrow weight that has a scale, or that scale. Neither means anything alone.
    bool is_quantized = false;
    /// Without a graph: the weight that it is named after as a slot would be, even if it is not
    /// known to be one.
    const TensorInfo* named_after = nullptr;

    /// The readable name if no other tensor has it, and otherwise the short key.
    [[nodiscard]] std::string_view best_name() const;
  };

  /// `source` must outlive the catalog. Reads the object graph, and throws if that is damaged.
  explicit TensorCatalog(const TensorSource& source)
      : TensorCatalog(source, ObjectGraph::of(source)) {}
  TensorCatalog(const TensorSource& source, std::optional<ObjectGraph> graph);

  [[nodiscard]] const TensorSource& source() const noexcept { return source_; }
  /// One for each of the source's tensors, in its order.
  [[nodiscard]] const std::vector<Entry>& entries() const noexcept { return entries_; }
  [[nodiscard]] const Entry& of(const TensorInfo& tensor) const {
    return entries_[static_cast<std::size_t>(&tensor - source_.tensors().data())];
  }
  [[nodiscard]] const std::optional<ObjectGraph>& graph() const noexcept { return graph_; }

  /// The tensor with that key, with that key less its "/.ATTRIBUTES/..." ending, at that path in
  /// the graph, or with that readable name. Throws NotFound with suggestions, or InvalidArgument if
  /// several have the name.
  [[nodiscard]] const TensorInfo& resolve(std::string_view name) const;
  /// All the tensors that resolve() could mean.
  [[nodiscard]] std::vector<const TensorInfo*> called(std::string_view name) const;

  /// Throws NotFound, with suggestions, for a pattern that matches nothing.
  [[nodiscard]] std::vector<const TensorInfo*> select(const NameFilter& filter) const;

  [[nodiscard]] std::optional<std::int64_t> step() const { return stored_step(source_); }

 private:
  void describe_by_graph();
  void index_readable_names();
  [[nodiscard]] std::vector<std::string_view> known_names() const;

  const TensorSource& source_;
  std::optional<ObjectGraph> graph_;
  std::vector<Entry> entries_;
  /// The places of the entries that have a readable name, in its order.
  std::vector<std::size_t> by_readable_name_;
};

/// The keys that `patterns` match in any of the catalogs. Throws NotFound for a pattern that
/// matches in none.
std::set<std::string_view> keys_matching(const std::vector<std::string>& patterns,
                                         std::span<const TensorCatalog> catalogs);

/// A key without the ending "/.ATTRIBUTES/VARIABLE_VALUE", which says nothing.
std::string_view short_key(std::string_view key);
/// The same as people write it: a key doubles each "." in the path that it is made of.
std::string path_of_key(std::string_view key);

}  // namespace tfkeep
