#include "records/convert/own_inputs.h"

#include <fmt/core.h>
#include <tfkeep/dataset.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "formats/compression/input_stream.h"
#include "formats/record/crc32c.h"
#include "formats/resolver/dataset_files.h"
#include "formats/resolver/splits.h"
#include "storage/own_input.h"

namespace tfkeep::records {
namespace {

/// Equal for files that hold the same items, however they are ordered and shared out.
struct Digest {
  void add(std::uint32_t crc) {
    sum += crc;
    squares += std::uint64_t{crc} * crc;
    ++count;
  }
  bool operator==(const Digest&) const = default;

  std::uint64_t count = 0, sum = 0, squares = 0;
  std::vector<std::uint32_t> headers;
};

void add_records(std::unique_ptr<File> file, Digest& digest) {
  RecordReader reader(std::shared_ptr<File>(std::move(file)));
  while (const std::optional<Bytes> payload = reader.next()) digest.add(formats::crc32c(*payload));
}

/// Each shard of a table repeats the header, which therefore counts once.
void add_lines(std::unique_ptr<File> file, bool has_header, Digest& digest) {
  formats::InputStream stream(std::move(file), formats::InputStream::Accept::Gzip);
  const Buffer buffer(std::size_t{256} << 10);
  std::uint32_t crc = 0;
  bool is_in_line = false;
  const auto end_line = [&] {
    if (!std::exchange(has_header, false)) {
      digest.add(crc);
    } else if (digest.headers.empty() || digest.headers.back() != crc) {
      digest.headers.push_back(crc);
    }
    crc = 0;
  };
  while (const std::size_t size = stream.read(buffer.bytes())) {
    for (std::string_view rest = text_of(buffer.bytes().first(size)); !rest.empty();) {
      const std::size_t end = rest.find('\n');
      crc = formats::crc32c(bytes_of(rest.substr(0, end)), crc);
      is_in_line = end == std::string_view::npos;
      if (is_in_line) break;
      end_line();
      rest.remove_prefix(end + 1);
    }
  }
  if (is_in_line) end_line();
}

}  // namespace

OwnInputs::OwnInputs(const std::vector<Path>& inputs, std::string_view split,
                     const EarlierOutput& earlier) {
  std::vector<std::vector<Path>> expanded;
  std::vector<bool> has_other_entries;
  // A split is chosen among all the inputs together.
  const bool is_chosen = !split.empty() && split != formats::every_split;
  for (const Path& input : std::span(inputs).first(is_chosen ? 1 : inputs.size())) {
    std::vector<std::string> passed_over;
    expanded.emplace_back();
    try {
      for (formats::DataFile& file :
           formats::dataset_files(is_chosen ? inputs : std::vector{input}, split, passed_over))
        expanded.back().push_back(std::move(file.path));
    } catch (const Error& error) {
      // Either it is a folder of images, or opening it will fail too.
      if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    }
    has_other_entries.push_back(!passed_over.empty() && storage::is_folder(input));
    files_.insert(files_.end(), expanded.back().begin(), expanded.back().end());
  }
  replaced_ = earlier.among(files_);
  std::ranges::sort(replaced_);
  const auto is_old = [&](const Path& file) { return std::ranges::binary_search(replaced_, file); };
  for (std::size_t input = 0; input < expanded.size(); ++input) {
    const auto found = std::ranges::find_if(expanded[input], is_old);
    // A folder's records hide the tables or images that they were made from.
    if (found == expanded[input].end() ||
        (std::ranges::all_of(expanded[input], is_old) && !has_other_entries[input]))
      continue;
    throw Error(ErrorCode::InvalidArgument, Location{*found},
                fmt::format("this earlier output is also among the files of {}, so its records "
                            "would be copied again",
                            quote(inputs[input].native())),
                "write to another folder, or name the input files");
  }
}

void OwnInputs::require_kept_in(const std::vector<const storage::OutputFile*>& outputs,
                                DatasetFormat format, const ConvertRecordsOptions& options) const {
  if (!any()) return;
  const auto is_empty = [](const Path& file) { return storage::status_of(file).size == 0; };
  const bool are_records =
      format == DatasetFormat::Records && std::ranges::all_of(replaced_, [&](const Path& file) {
        return is_record_file(file) || (storage::is_file(file) && is_empty(file));
      });
  const bool takes_all =
      options.select.empty() && options.drop.empty() && options.skip == 0 && !options.take;
  if (are_records && takes_all && !options.skip_bad_rows) return;

  const auto digest_of = [&](const auto& files, auto open) {
    Digest digest;
    for (const auto& file : files) {
      are_records ? add_records(open(file), digest)
                  : add_lines(open(file), format == DatasetFormat::Csv, digest);
    }
    return digest;
  };
  // A pipe cannot be read again.
  if (std::ranges::all_of(files_, storage::is_file) &&
      digest_of(files_, storage::open_file) ==
          digest_of(outputs, std::mem_fn(&storage::OutputFile::read_back)))
    return;
  throw storage::refusal_to_lose_input(
      replaced_[0], takes_all ? "its exact values and types" : "the rows or features left out");
}

}  // namespace tfkeep::records
