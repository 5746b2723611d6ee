#pragma once

// What tfkeep asks of libhdf5: where a file's datasets lie, and the bytes around those of a new
// one. The elements themselves pass through tfkeep's own threads.

#include <tfkeep/tensor_source.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/arrays/file_piece.h"

namespace tfkeep::formats {

inline constexpr std::size_t deepest_hdf5_nesting = 500;
/// Limits what a file may claim to hold.
inline constexpr std::uint64_t best_deflate_ratio = 1032;

struct Hdf5Dataset {
  std::string name;  ///< Its path, without the leading slash.
  DType dtype = DType::Float32;
  Shape shape;
  /// Why it can only be listed, as in "compound"; otherwise empty.
  std::string foreign_form;
  bool big_endian = false;
  /// Absent unless the elements follow each other in the file as they do in memory.
  std::optional<std::uint64_t> offset;
  std::uint64_t stored_size = 0;
  std::vector<std::string> strings;  ///< Only for writing.
};

struct Hdf5Contents {
  std::vector<Hdf5Dataset> datasets;
  /// The attribute "name" of each group "PATH/vars", by PATH.
  std::map<std::string, std::string, std::less<>> layer_names;
  std::string metadata;  ///< The root's attribute metadata_key.
  std::vector<TensorSource::OtherValue> other_values;
};

/// A new file without its numbers.
struct Hdf5Frame {
  static constexpr std::size_t page_size = 512;
  std::uint64_t size = 0;
  /// By number. A page that is absent holds only zeros, or only numbers.
  std::map<std::uint64_t, std::string> pages;
};

/// One call at a time. `file` is where an HDF5 file lies, and errors name `path`.
class Hdf5Module {
 public:
  virtual Hdf5Contents list(const StoredRange& file, const Path& path) = 0;
  /// For a dataset without an offset, such as a compressed one. The bytes come in order.
  virtual void decode(const StoredRange& file, const Path& path, const Hdf5Dataset& dataset,
                      const std::function<void(Bytes)>& take) = 0;
  virtual std::vector<std::string> read_strings(const StoredRange& file, const Path& path,
                                                const Hdf5Dataset& dataset) = 0;
  /// Gives each dataset of numbers its offset, unless it is empty.
  virtual Hdf5Frame lay_out(Hdf5Contents& contents, const Path& path) = 0;

 protected:
  ~Hdf5Module() = default;
};

/// Calls `use` with the module, which it loads the first time, while no other thread has it.
void with_hdf5(const std::function<void(Hdf5Module&)>& use);

}  // namespace tfkeep::formats

extern "C" [[gnu::visibility("default")]] tfkeep::formats::Hdf5Module* tfkeep_hdf5_module();
