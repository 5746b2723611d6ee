#include <tfkeep/dataset.h>

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "base/threads/look.h"
#include "base/threads/parallel.h"
#include "formats/record/record_stream.h"
#include "formats/resolver/dataset_files.h"
#include "records/dataset/earlier_output.h"
#include "storage/output_file.h"
#include "storage/own_input.h"
#include "storage/paths.h"
#include "storage/scratch_file.h"
#include "storage/store.h"

namespace tfkeep {
using namespace records;

namespace {

bool is_pipe(const Path& path) {
  return path == "-" || storage::status_of(path).kind == storage::FileKind::Other;
}

bool is_damage(ErrorCode code) {
  return code == ErrorCode::Corrupt || code == ErrorCode::Truncated || code == ErrorCode::WrongKind;
}

}  // namespace

Dataset::Dataset(const std::vector<Path>& names, const DatasetOptions& options) {
  const Look look;
  for (formats::DataFile& file : formats::dataset_files(names, options.split, notices_)) {
    if (file.records) listed_records_[files_.size()] = *file.records;
    files_.push_back(std::move(file.path));
  }
  locations_ = storage::all_anchored(files_);
  for (const Path& file : files_) {
    const storage::FileStatus status =
        file == "-" ? storage::FileStatus{storage::FileKind::Other} : storage::status_of(file);
    if (status.kind == storage::FileKind::Missing) {
      throw Error(ErrorCode::NotFound, Location{file}, "the file has gone, or is a broken link",
                  "try again once nothing is changing the folder");
    }
    versions_.push_back(storage::file_version(file, status));
    sizes_.push_back(status.size);
  }
}

Dataset Dataset::of_ranges(const std::vector<FileRange>& ranges) {
  Dataset share(std::vector<Path>{});
  for (const FileRange& range : ranges) {
    const std::shared_ptr<File> file = storage::open_input(range.path, range.version);
    const std::uint64_t size = file->size().value_or(0);
    const std::uint64_t middle = size / 2;
    // A compressed file cannot be cut, so all of it goes to the range that holds its middle.
    if ((range.begin <= middle && middle < range.end) ||
        RecordReader(file).compression() == Compression::None) {
      share.files_.push_back(range.path);
      share.locations_.push_back(storage::anchored(range.path));
      share.versions_.push_back(range.version);
      share.sizes_.push_back(size);
      share.ranges_.push_back(range);
    }
  }
  return share;
}

std::vector<std::vector<FileRange>> Dataset::split(std::size_t count) const {
  if (count == 0 || !ranges_.empty())
    throw Error(ErrorCode::InvalidArgument,
                "only whole files can be split, into one share or more");
  std::vector<std::uint64_t> starts{0};
  for (std::size_t file = 0; file < files_.size(); ++file) {
    if (is_pipe(locations_[file]))
      throw Error(ErrorCode::Unsupported, Location{files_[file]}, "a pipe cannot be shared out");
    starts.push_back(starts.back() + sizes_[file]);
  }
  std::vector<std::vector<FileRange>> shares(count);
  std::uint64_t at = 0;
  for (std::size_t share = 0, file = 0; share < count; ++share) {
    const auto end = static_cast<std::uint64_t>(__uint128_t{starts.back()} * (share + 1) / count);
    while (at < end) {
      while (starts[file + 1] <= at) ++file;
      const std::uint64_t begin = std::exchange(at, std::min(end, starts[file + 1]));
      shares[share].push_back(
          {as_named(locations_[file]), begin - starts[file], at - starts[file], versions_[file]});
    }
  }
  return shares;
}

std::uint64_t Dataset::size() const {
  std::uint64_t total = 0;
  for (std::size_t file = 0; file < files_.size(); ++file) {
    if (sizes_[file] != 0 || !is_pipe(locations_[file])) {
      total += sizes_[file];
    } else if (spools_.empty()) {
      return 0;
    } else {
      total += *spools_[file]->size();
    }
  }
  return total;
}

std::shared_ptr<File> Dataset::open_file(std::size_t file) const {
  if (!spools_.empty() && spools_.at(file)) return spools_[file];
  std::shared_ptr<File> opened = storage::open_input(locations_.at(file), versions_.at(file));
  if (files_[file] != "-") opened->set_path(files_[file]);
  return opened;
}

void Dataset::will_read(std::size_t first, std::uint64_t bytes_each) const {
  if (!ranges_.empty()) return;
  storage::will_read(
      first, files_.size(),
      [&](std::size_t file) { return storage::ExpectedFile{locations_[file], versions_[file]}; },
      bytes_each);
}

RecordReader Dataset::open(std::size_t file) const {
  if (file != 0) will_read(file);  // Many who open the first want only a few records.
  RecordReader reader(open_file(file));
  if (!ranges_.empty() && reader.compression() == Compression::None)
    reader.keep_to(ranges_[file].begin, ranges_[file].end);
  return reader;
}

void Dataset::require_record_count(std::size_t file, std::uint64_t count) const {
  const auto listed = listed_records_.find(file);
  if (listed == listed_records_.end() || listed->second == count) return;
  throw Error(ErrorCode::Corrupt, Location{files_[file]},
              fmt::format("this holds {}, but dataset_info.json lists {}", counted(count, "record"),
                          listed->second),
              "copy the dataset again, or name the files to read them as they are");
}

Dataset Dataset::spooled() const {
  Dataset copy = *this;
  for (std::size_t file = spools_.size(); file < files_.size(); ++file) {
    copy.spools_.push_back(sizes_[file] == 0 && is_pipe(locations_[file])
                               ? storage::copy_to_scratch(*storage::open_input(locations_[file]))
                               : nullptr);
  }
  return copy;
}

void Dataset::read_blocks(const BlockVisitor& transform, const BlockVisitor& consume,
                          const Progress& progress) const {
  const std::uint64_t total = progress ? size() : 0;
  std::uint64_t before = 0;
  will_read(0);
  for (std::size_t file = 0; file < files_.size(); ++file) {
    std::uint64_t done = before;
    RecordReader reader = open(file);
    reader.read_blocks(
        [&](const RecordBlock& block, std::size_t worker) {
          if (transform) transform(block, worker, file);
        },
        [&](const RecordBlock& block, std::size_t worker) {
          if (consume) consume(block, worker, file);
          done = before + block.file_offset;
          if (progress) progress(done, total);
        });
    require_record_count(file, reader.count());
    before = done;
  }
}

void Dataset::read(const std::function<bool(Bytes)>& visit) const {
  for (std::size_t file = 0; file < files_.size(); ++file) {
    RecordReader reader = open(file);
    while (const std::optional<Bytes> payload = reader.next()) {
      if (!visit(*payload)) return;
    }
    require_record_count(file, reader.count());
  }
}

std::vector<std::string> dataset_splits(const std::vector<Path>& names) {
  const std::set<std::string> splits = formats::splits_in(names);
  return {splits.begin(), splits.end()};
}

std::vector<FileCheck> verify_records(const Dataset& dataset, const Progress& progress) {
  std::vector<FileCheck> checks(dataset.files().size());
  const std::uint64_t total = dataset.size();
  std::mutex mutex;
  std::uint64_t done = 0;
  dataset.will_read(0);
  // Side by side, because one compressed file keeps only one core busy.
  parallel_for(checks.size(), buffered_worker_count(), [&](std::size_t file, std::size_t) {
    FileCheck& check = checks[file];
    RecordReader reader = dataset.open(file);
    std::uint64_t reported = 0;
    try {
      reader.read_blocks({}, [&](const RecordBlock& block, std::size_t) {
        const std::lock_guard lock(mutex);
        done += block.file_offset - std::exchange(reported, block.file_offset);
        if (progress) progress(done, total);
      });
      dataset.require_record_count(file, reader.count());
    } catch (const Error& error) {
      if (!is_damage(error.code())) throw;
      check.fault = error;
    }
    check = {reader.path(), reader.compression(), reader.count(), reader.offset(), check.fault};
  });
  return checks;
}

std::uint64_t count_records(const Dataset& dataset, const Progress& progress) {
  std::uint64_t count = 0;
  for (const FileCheck& check : verify_records(dataset, progress)) {
    if (check.fault) throw Error(*check.fault);
    count += check.records;
  }
  return count;
}

SalvageReport repair_records(const Path& input, const Path& output, const WriteOptions& options,
                             const Progress& progress) {
  formats::require_name_fits(output, formats::FormatKind::Records, "end it in .tfrecord");
  if (storage::is_file(input)) {
    const formats::FileFormat& format = formats::format_of(storage::open_file(input));
    if (format.holds_no_rows()) throw format.refusal(input);
  }
  const EarlierOutput earlier(output);
  std::unique_ptr<storage::Output> set;
  if (earlier.require_room(options.replace))
    set = storage::begin_output({storage::Destination::Form::Files, output});
  formats::RecordStream writer(
      set ? storage::OutputFile(*set, output)
          : storage::OutputFile(output, storage::replace_if(options.replace)),
      options);
  SalvageReport report =
      salvage_records(input, [&](Bytes payload) { writer.write(payload); }, progress);
  if (report.records == 0 && report.damage_count != 0 &&
      (is_pipe(input) || !is_record_file(input))) {
    throw Error(ErrorCode::WrongKind, Location{input}, "no record was found anywhere in the file",
                "see what it is with `tfkeep info`");
  }
  if (report.damage_count != 0 && options.replace && !earlier.among({input}).empty())
    throw storage::refusal_to_lose_input(input, "its damaged bytes");
  writer.close();
  if (set) earlier.replace(*set, {{writer.file().number(), output.filename()}}, true);
  return report;
}

bool is_record_file(const Path& path) {
  return storage::is_file(path) &&
         formats::format_of(storage::open_file(path)).kind == formats::FormatKind::Records;
}

}  // namespace tfkeep
