#pragma once

#include <tfkeep/error.h>
#include <tfkeep/read_ahead.h>
#include <tfkeep/runtime.h>
#include <tfkeep/slice.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

enum class Role {
  Weight,       ///< Whatever is not known to be one of the others.
  Optimizer,    ///< Slots, step counts and hyperparameters.
  Bookkeeping,  ///< The object graph, counters, metrics, hash tables, iterators and strings.
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  /// The size of the elements; for strings and variants, as they are stored.
  std::uint64_t bytes = 0;

  struct Unreadable {
    std::string stored_dtype;  ///< The file's own name for it, such as "F8_E8M0".
    Error error;               ///< What each read throws.
  };
  /// Set if the tensor can only be listed. Its dtype is then Variant.
  std::shared_ptr<const Unreadable> unreadable;
  /// Set where the file's structure shows it. TensorCatalog gives every tensor's.
  std::optional<Role> role;

  /// The name of its dtype, even one that tfkeep does not have.
  [[nodiscard]] std::string_view stored_dtype() const noexcept;
  void require_readable() const;

  static TensorInfo of(std::string name, const Tensor& tensor);
  static TensorInfo numeric(std::string name, DType dtype, Shape shape);
  static TensorInfo listed_only(std::string name, Shape shape, std::uint64_t bytes, Unreadable why);
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;
using Metadata = std::map<std::string, std::string>;

/// A tensor that cannot be read, and why.
struct Damage {
  std::string tensor;
  Error error;
};

/// The elements of one stored piece of a tensor. Each format provides its own.
class PieceReader {
 public:
  virtual ~PieceReader() = default;
  /// Fills the vector `target` from element `first` on. Threads call it at once, and never for the
  /// same element twice.
  virtual void read(std::uint64_t first, const Tensor& target) = 0;
  /// A hint, which lets a bucket fetch that part of the piece meanwhile. `begin` and `end` are
  /// fractions of it.
  virtual ReadAhead will_read(double /*begin*/, double /*end*/) { return ReadAhead::Needless; }
  /// Called once every element has been read; throws Corrupt if a checksum fails.
  virtual void verify() {}
};

/// Named tensors, in a file of any format or computed from other sources.
///
/// Any thread may read. Each read verifies every stored piece that it touches, and throws NotFound
/// for an unknown name, or Truncated or Corrupt for damage; a target's content is then unspecified.
class TensorSource {
 public:
  TensorSource(const TensorSource&) = delete;
  TensorSource& operator=(const TensorSource&) = delete;
  virtual ~TensorSource() = default;

  /// Something that is stored beside the tensors, such as a number or a pickled object.
  struct OtherValue {
    std::string name;
    std::string outline;  ///< Such as "3" or "argparse.Namespace object".
  };

  /// What the file says of itself.
  struct Origin {
    std::filesystem::path path;
    /// "bundle", "V1", "safetensors", "npz", "npy", "PyTorch", "HDF5", "Keras" or "memory".
    std::string format;
    bool has_checksums = true;
    Metadata metadata;
    /// What the user should be told about how the file was found or read.
    std::vector<std::string> notes;
    std::vector<OtherValue> other_values;
    /// The training step, if it is stored as no tensor.
    std::optional<std::int64_t> step;
    /// Likewise. It stands in where there is no step at all.
    std::optional<std::int64_t> epoch;
    /// The subfolders of a model folder whose tensors are among these, as "SUBFOLDER/NAME".
    std::vector<std::string> modules;
    /// The names of a Keras model's layers, by the paths of their variables' groups.
    std::map<std::string, std::string, std::less<>> layer_names;
    /// Set by an edit, so that a model folder is written without its trainer's files too.
    bool is_stripped_of_optimizer = false;
  };
  [[nodiscard]] const Origin& origin() const noexcept { return origin_; }

  /// In byte order of the names. A partitioned variable appears once, whole.
  [[nodiscard]] const std::vector<TensorInfo>& tensors() const noexcept { return tensors_; }
  [[nodiscard]] const TensorInfo* find(std::string_view name) const noexcept;
  /// Like find(), but throws NotFound, suggesting similar names.
  [[nodiscard]] const TensorInfo& info(std::string_view name) const;

  [[nodiscard]] Tensor read(std::string_view name) const;
  [[nodiscard]] NamedTensors read_all() const;

  struct Target {
    std::string_view name;
    Tensor tensor;
  };
  /// Reads into the caller's tensors, whose dtypes and shapes must all be the stored ones, or
  /// nothing is read.
  void read_into(std::span<const Target> targets) const;
  void read_into(std::string_view name, const Tensor& target) const;

  [[nodiscard]] Tensor read_slice(std::string_view name, const Slice& slice) const;
  void read_slice_into(std::string_view name, const Slice& slice, const Tensor& target) const;
  /// A vector of the elements at those row-major positions.
  [[nodiscard]] Tensor read_elements(std::string_view name,
                                     std::span<const std::uint64_t> positions) const;

  /// Hands a tensor of any size to `take` as short vectors, in order, each valid during the call.
  /// A checksum covers a whole stored piece, so trust the values only once this has returned.
  void read_in_chunks(
      std::string_view name,
      const std::function<void(std::uint64_t first, const Tensor& chunk)>& take) const;

  /// A verified, read-only view of the file's own pages, which must not be cut or overwritten while
  /// it lives. Gives a copy where the stored bytes are not the tensor's layout in memory.
  [[nodiscard]] virtual Tensor map(std::string_view name) const { return read(name); }

  /// Throws if a data file is missing or cut short, without reading any.
  void require_complete() const;
  /// Reads everything, and returns all that is damaged.
  [[nodiscard]] std::vector<Damage> verify(const Progress& progress = {}) const;
  /// What is wrong with a tensor whose read threw `failure`; nullopt if it is intact, and only its
  /// dtype is one that tfkeep does not have.
  [[nodiscard]] std::optional<Error> damage_behind(const TensorInfo& tensor,
                                                   const Error& failure) const;

  // What a format provides. `tensor` is always an element of tensors().

  /// The parts in which the tensor is stored.
  [[nodiscard]] virtual std::vector<Slice> pieces(const TensorInfo& tensor) const;
  /// The parts that a copy should keep: a table that is placed by Mod depends on them.
  [[nodiscard]] virtual std::vector<Slice> partitions(const TensorInfo& tensor) const {
    return pieces(tensor);
  }
  /// Throws if the files cannot hold the piece; called before memory is set aside for it.
  virtual void check_piece(const TensorInfo& /*tensor*/, std::size_t /*piece*/) const {}
  [[nodiscard]] virtual std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                                std::size_t piece) const = 0;
  /// Throws if the stored bytes of an unreadable tensor fail their checksum.
  virtual void verify_unreadable(const TensorInfo& /*tensor*/) const {}

 protected:
  TensorSource() = default;
  /// `tensors` must be in byte order of their names. Throws Corrupt if a name repeats.
  void set_contents(Origin origin, std::vector<TensorInfo> tensors);
  [[nodiscard]] std::size_t index_of(const TensorInfo& tensor) const noexcept {
    return static_cast<std::size_t>(&tensor - tensors_.data());
  }

 private:
  Origin origin_;
  std::vector<TensorInfo> tensors_;
};

/// Tensors in memory as a source. They are shared, not copied.
std::unique_ptr<TensorSource> source_of(const NamedTensors& tensors);

}  // namespace tfkeep
