#pragma once

#include <tfkeep/error.h>
#include <tfkeep/record_reader.h>
#include <tfkeep/record_salvage.h>
#include <tfkeep/record_writer.h>
#include <tfkeep/runtime.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// The records of a file that start within some bytes. A compressed file cannot be cut, so all its
/// records go to the range that holds its middle byte.
struct FileRange {
  std::filesystem::path path;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  /// Which content of the file the bytes were counted in; if empty, whichever it has.
  std::string version;
};

struct DatasetOptions {
  /// Which split to read, where the inputs have them; "*" joins them all.
  std::string split;
};

/// The files of a dataset, in order, as they were when it was made: opening one that has been
/// replaced or changed since throws Io. Copies are cheap, and any thread may use one.
class Dataset {
 public:
  /// Each name is a file, "-" for stdin, a folder, a shard set as "name@4", or a pattern with *, ?
  /// or [] in its last part. A name that exists is never taken for a pattern. Throws NotFound if
  /// one matches nothing or a set lacks a shard, WrongKind if two sets of one name are mixed, and
  /// InvalidArgument if a folder has several splits and none is chosen.
  explicit Dataset(const std::vector<std::filesystem::path>& names,
                   const DatasetOptions& options = {});
  explicit Dataset(const std::filesystem::path& name, const DatasetOptions& options = {})
      : Dataset(std::vector<std::filesystem::path>{name}, options) {}
  /// One worker's share, from split(). Throws Io if a file has changed since the split.
  static Dataset of_ranges(const std::vector<FileRange>& ranges);

  /// Cuts the whole files into `count` consecutive shares of about equal size, which hold each
  /// record once. It reads only their sizes. Throws Unsupported for a pipe.
  [[nodiscard]] std::vector<std::vector<FileRange>> split(std::size_t count) const;

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const noexcept { return files_; }
  /// What a user should hear: files of a folder that were passed over, and gaps among named shards.
  [[nodiscard]] const std::vector<std::string>& notices() const noexcept { return notices_; }
  /// The files' size on disk; 0 if one is a pipe.
  [[nodiscard]] std::uint64_t size() const;

  [[nodiscard]] RecordReader open(std::size_t file) const;
  [[nodiscard]] std::shared_ptr<File> open_file(std::size_t file) const;
  /// Lets a bucket fetch the starts of the files from `first` on. open() does so from the second.
  void will_read(std::size_t first, std::uint64_t bytes_each = UINT64_MAX) const;

  /// Throws Corrupt if a manifest gives another number of records for a file that was read whole.
  void require_record_count(std::size_t file, std::uint64_t count) const;

  /// The same dataset with each pipe copied to a nameless temporary file, so that it can be read
  /// more than once.
  [[nodiscard]] Dataset spooled() const;

  /// RecordReader::read_blocks() over each file in turn.
  using BlockVisitor =
      std::function<void(const RecordBlock& block, std::size_t worker, std::size_t file)>;
  void read_blocks(const BlockVisitor& transform, const BlockVisitor& consume,
                   const Progress& progress = {}) const;

  /// Passes payloads to `visit` in order until it returns false.
  void read(const std::function<bool(std::span<const std::byte> payload)>& visit) const;

 private:
  std::vector<std::filesystem::path> files_;
  std::vector<std::filesystem::path> locations_;  ///< The same, whatever the working folder.
  std::vector<std::string> versions_;             ///< One for each file.
  std::vector<std::uint64_t> sizes_;              ///< Likewise.
  std::vector<std::shared_ptr<File>> spools_;     ///< Empty, or one for each file; null for most.
  std::vector<FileRange> ranges_;                 ///< Empty, or one for each file.
  std::map<std::size_t, std::uint64_t> listed_records_;  ///< By file.
  std::vector<std::string> notices_;
};

/// The names of the splits that Dataset can take from `names`, in byte order; often none.
std::vector<std::string> dataset_splits(const std::vector<std::filesystem::path>& names);

/// What reading a whole file found.
struct FileCheck {
  std::filesystem::path path;
  Compression compression = Compression::None;
  std::uint64_t records = 0;  ///< Before any fault.
  std::uint64_t bytes = 0;    ///< Of those records with their frames, uncompressed.
  std::optional<Error> fault;
};

/// Checks every checksum of every file, on all cores. Damage is reported and not thrown.
std::vector<FileCheck> verify_records(const Dataset& dataset, const Progress& progress = {});

/// How many records there are. Throws the first fault that verify_records() would report.
std::uint64_t count_records(const Dataset& dataset, const Progress& progress = {});

/// Writes every intact record of `input` to `output`. Throws WrongKind, and writes nothing, if a
/// file that is not empty shows no sign of holding records, and InvalidArgument if `output` is a
/// damaged `input`.
SalvageReport repair_records(const std::filesystem::path& input,
                             const std::filesystem::path& output, const WriteOptions& options = {},
                             const Progress& progress = {});

/// Moves files that workers have finished into `folder`, as the shards "STEM-00000-of-0000N" with
/// `suffix`, and removes the files `old` with their indexes. After a failure the folder is as it
/// was.
std::vector<std::filesystem::path> publish_shards(
    const std::vector<std::filesystem::path>& finished, const std::filesystem::path& folder,
    const std::string& stem, const std::string& suffix = {},
    const std::vector<std::filesystem::path>& old = {});

/// Whether a file starts with a sound record header, after any decompression. Reads a few hundred
/// kilobytes at most. A file without records is true only if it is compressed.
bool is_record_file(const std::filesystem::path& path);

}  // namespace tfkeep
