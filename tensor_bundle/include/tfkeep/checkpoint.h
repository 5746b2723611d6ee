#pragma once

#include <tfkeep/bundle_writer.h>
#include <tfkeep/object_graph.h>
#include <tfkeep/variable.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

class Trackable;

/// What the same names lead to in the checkpoint that is being restored.
struct StoredObject {
  const TensorSource& source;
  const ObjectGraph& graph;
  std::size_t node;
  /// In the program.
  std::string path;
  /// The node of `graph` that another object of the program is paired with.
  std::function<std::optional<std::size_t>(const Trackable&)> partner_of;
};

/// How an object is to be restored. The first two are as in a RestoreReport.
struct RestorePlan {
  std::vector<std::string> missing;
  std::vector<std::string> mismatched;
  std::vector<const TensorInfo*> used;
  /// Runs if the restore goes ahead, once the other variables are filled.
  std::function<void()> fill;
};

/// An object in a checkpoint, as a `tf.Module` or an optimizer is in TensorFlow. Name its children
/// as the attributes of the Python object are named, and a list's items "0", "1", and so on.
/// Adding a name twice throws InvalidArgument.
class Trackable {
 public:
  Trackable() = default;
  Trackable(const Trackable&) = delete;
  Trackable& operator=(const Trackable&) = delete;

  /// The child object of that name, created if it is new.
  Trackable& child(const std::string& name);

  /// Adds a variable, whose memory is shared, and returns its node for add_slot() or link().
  /// `own_name` is for people, and for restoring a name-based checkpoint; by default, the path.
  Trackable& add(const std::string& name, Variable variable, std::string own_name = {});

  /// Adds a variable that lives out of reach, such as on a GPU, through a copy on the CPU.
  struct Mirror {
    const void* original = nullptr;  ///< Its address, for variables_by_address().
    std::function<void()> fetch;     ///< Fills the copy, before each save.
    std::function<void()> put;       ///< Writes the copy back, after it has been restored.
    /// If set, the copy is restored first, and this may refuse it before any variable changes.
    std::function<void()> check;
  };
  Trackable& add_mirrored(const std::string& name, Variable copy, Mirror mirror,
                          std::string own_name = {});

  /// Adds state that is not a tensor, stored as `tf.train.experimental.PythonState` stores it.
  Trackable& add_state(const std::string& name, std::function<std::string()> serialize,
                       std::function<void(std::string_view)> deserialize,
                       std::string own_name = {});

  /// On an optimizer: adds its slot `name`, such as "m", for a variable of the same checkpoint.
  void add_slot(const Trackable& variable, const std::string& name, Variable slot,
                std::string own_name = {});

  /// Makes an object that lives elsewhere a child here too. It is saved once.
  void link(const std::string& name, Trackable& shared);

  /// For an optimizer, which other programs lay out in other ways: `planner` restores all that is
  /// below this object, apart from its "_trainable_variables". Not for a name-based restore.
  using Planner = std::function<RestorePlan(const StoredObject&)>;
  void restore_with(Planner planner) { planner_ = std::move(planner); }

  /// Says that this object is a dict or a list, which must have every stored item: a restore
  /// reports the others as mismatched. It does the same for any object that is empty.
  void mark_as_container() { is_container_ = true; }

  /// Says that nothing changes this variable while it is saved, so that an asynchronous save need
  /// not copy it.
  void mark_as_snapshot() { is_snapshot_ = true; }

  /// Both are stored in the object graph.
  void set_purpose(ObjectGraph::Purpose purpose) { purpose_ = purpose; }
  void set_layout(std::string layout) { layout_ = std::move(layout); }

  /// For objects that were compared with the checkpoint as they were added: the restore reports
  /// these with its own findings.
  void report_missing(std::string path) { missing_.push_back(std::move(path)); }
  void report_mismatch(std::string how) { mismatched_.push_back(std::move(how)); }

  /// Runs `action` at the end of each restore that fills the variables.
  void after_restore(std::function<void()> action) { after_restore_ = std::move(action); }

  class Guard;
  /// For tfkeep's optimizers: saves and restores wait for a step, and steps for them.
  void guard_with(std::shared_ptr<Guard> gate) { gates_.push_back(std::move(gate)); }

  /// The nodes of the variables that were added here or below, by the address of their memory.
  [[nodiscard]] std::map<const void*, Trackable*> variables_by_address();

  class Tree;  ///< For tfkeep's own use.

 protected:
  void remove_all();

 private:
  struct Slot {
    const Trackable* variable;
    std::string name;
    const Trackable* node;
  };
  Trackable& make_node();

  std::map<std::string, Trackable*> children_;
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<Trackable>> owned_;
  std::optional<Variable> variable_;
  std::string own_name_;
  std::optional<Mirror> mirror_;
  std::function<std::string()> serialize_;
  std::function<void(std::string_view)> deserialize_;
  Planner planner_;
  bool is_container_ = false;
  bool is_snapshot_ = false;
  ObjectGraph::Purpose purpose_ = ObjectGraph::Purpose::Unstated;
  std::string layout_;
  std::vector<std::string> missing_;
  std::vector<std::string> mismatched_;
  std::function<void()> after_restore_;
  std::vector<std::shared_ptr<Guard>> gates_;
};

struct CheckpointOptions {
  /// Sharding, and whether an existing prefix may be replaced.
  SaveOptions save;
  /// Saves with the other workers, as save_together() does. Only the chief should use save() or a
  /// manager, with an explicit number; the others write() that same prefix.
  std::optional<Worker> worker;
  /// Copies the values and returns, while a thread writes them. Its error is thrown by the
  /// checkpoint's next call; if that is a save, after making it. A forked child's saves of its
  /// parent's checkpoint are synchronous.
  bool async = false;
  /// Each is given the prefix once it is durable; with `async`, on the writing thread, which
  /// has signals blocked and cannot call the checkpoint or its manager.
  std::vector<std::function<void(const std::filesystem::path&)>> write_callbacks;

  /// A restore leaves the optimizers' slots as they are.
  bool skip_slot_variables = false;
  /// A restore fills what it can, and only reports variables that are missing or mismatched.
  bool allow_partial = false;
};

/// What a restore could not pair up.
struct RestoreReport {
  std::vector<std::string> missing;     ///< Paths in the program that the checkpoint lacks.
  std::vector<std::string> mismatched;  ///< For each, how its dtype, shape or items differ.
  std::vector<std::string> unused;      ///< Keys in the checkpoint that the program lacks.

  /// Throws InvalidArgument if anything is missing or mismatched.
  void assert_existing_objects_matched() const;
  /// The same, and if anything is unused.
  void assert_consumed() const;
};

/// The root of an object-based checkpoint, as `tf.train.Checkpoint`.
///
/// Once its objects are added, threads may share it, and a signal handler may save it: the
/// handler's save comes after any save or restore that it has interrupted.
class Checkpoint : public Trackable {
 public:
  Checkpoint();
  /// Waits for an asynchronous save, as a normal exit does. If that has failed and no call has
  /// thrown the error, a note says so, and the exit status becomes 1.
  ~Checkpoint();

  /// Writes `prefix`-N, where N becomes the save counter, records it in the folder's state file as
  /// the latest, and returns it. N is above both the counter and every number in the folder,
  /// whatever other processes save there.
  std::filesystem::path save(const std::filesystem::path& prefix,
                             const CheckpointOptions& options = {});

  /// Writes exactly `prefix`, and changes neither the counter nor the state file.
  void write(const std::filesystem::path& prefix, const CheckpointOptions& options = {});

  /// Fills the variables from any path that load_checkpoint() takes: by following the objects'
  /// names, or, if the checkpoint is name-based, by each variable's own name.
  /// Unless `allow_partial`, throws before filling any if one is missing or mismatched. If the data
  /// turns out to be damaged, it throws and the variables' values are unspecified.
  RestoreReport restore(const std::filesystem::path& path, const CheckpointOptions& options = {});

  /// Forgets every object but the save counter, so that they can be added anew.
  void clear();

  /// Waits for this process's asynchronous save, and throws its error.
  void sync();

  [[nodiscard]] std::int64_t save_counter() const;

  class Call;  ///< For tfkeep's own use.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep
