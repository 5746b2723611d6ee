#pragma once

#include <tfkeep/tensor_source.h>
#include <tfkeep/variable.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace tfkeep {

struct BundleOptions {
  /// Whether a checkpoint with this prefix may be replaced. If not: AlreadyExists.
  bool replace = true;
  /// Keeps data files to this many bytes; 0 for no limit. A larger tensor is stored in slices if
  /// TensorFlow can join that dtype again, and otherwise whole, in a file of its own.
  std::uint64_t max_shard_size = 0;
  /// This is one worker's share, for merge_bundles(), so a variable may lack some of its parts.
  bool partial = false;
  /// Stored in the index, where TensorFlow ignores it.
  Metadata metadata;
};

/// Writes a TensorFlow checkpoint (a tensor bundle).
///
/// Tensors go to disk as they are added, and no copy of them is held. Nothing changes under
/// `prefix` before commit(). Whenever the process, the disk or the power fails, `prefix` holds the
/// old checkpoint or the new one, whole, for TensorFlow too.
///
/// Threads may share it. A call throws InvalidArgument in a forked child, and in a signal handler
/// that has interrupted another of its calls. After a failure, every call throws that failure.
class BundleWriter {
 public:
  /// Creates the prefix's folder if needed, and clears what killed saves left in it.
  explicit BundleWriter(const std::filesystem::path& prefix, BundleOptions options = {});
  BundleWriter(BundleWriter&&) noexcept;
  BundleWriter& operator=(BundleWriter&&) noexcept;
  /// Without a commit(), removes what was written.
  ~BundleWriter();

  /// Adds a tensor, or parts of one; more parts may follow under the same name.
  void add(const std::string& name, const Variable& variable);
  /// Streams tensors from another source.
  void add(const TensorSource& source, const std::vector<const TensorInfo*>& tensors,
           const Progress& progress = {});
  /// Puts what is added next into a new data file.
  void start_shard();

  /// Durable when it returns. Throws InvalidArgument if a name is repeated or a variable's parts
  /// overlap or leave a gap. Nothing can be added afterwards.
  void commit();

 private:
  struct State;
  State& state();
  std::unique_ptr<State> state_;
};

struct SaveOptions {
  BundleOptions bundle;
  /// Spreads the tensors over this many data files of about equal size, as far as they go round.
  std::size_t shard_count = 1;
  /// In place of that: tensors for which this gives the same number share a data file.
  std::function<std::size_t(const TensorInfo&)> shard_of;
  /// Called while copying from a source.
  Progress progress;
};

/// Saves a name-based checkpoint in one call.
void save_checkpoint(const std::filesystem::path& prefix, const NamedVariables& variables,
                     const SaveOptions& options = {});
void save_checkpoint(const std::filesystem::path& prefix, const TensorSource& source,
                     const SaveOptions& options = {});

/// Where worker `index` of `count` writes its share of `prefix`, with BundleOptions::partial.
std::filesystem::path part_prefix(const std::filesystem::path& prefix, std::size_t index,
                                  std::size_t count);

/// Joins bundles into one at `prefix`, as safely as commit(), without copying their data, and then
/// removes them. Call it once every worker's commit() has returned. If it throws before `prefix`
/// has changed, the parts are as they were.
void merge_bundles(std::span<const std::filesystem::path> parts,
                   const std::filesystem::path& prefix, const BundleOptions& options = {});

/// One of several processes that save together through a shared folder. Worker 0 is the chief.
struct Worker {
  std::size_t index = 0;
  std::size_t count = 1;
  /// How long to wait for the others before failing with Io.
  std::chrono::duration<double> timeout{600};
};

/// Each worker calls this with the same names. It writes its own parts of the partitioned
/// variables; whole ones are the chief's. The chief merges the parts, and every call returns once
/// that is on disk. If a worker dies, `prefix` stays as it was, and no later attempt uses what it
/// left.
void save_together(const std::filesystem::path& prefix, const NamedVariables& variables,
                   const Worker& worker, const SaveOptions& options = {});

}  // namespace tfkeep
