#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/buffer.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "base/threads/parallel.h"
#include "formats/image/image.h"
#include "formats/resolver/image_files.h"
#include "formats/resolver/splits.h"
#include "records/convert/sources/source.h"
#include "records/example/wire.h"
#include "storage/scratch_file.h"

namespace tfkeep::records {
namespace {

constexpr std::uint64_t bytes_per_chunk = std::uint64_t{512} << 10;

/// An image, and the other features of its record.
struct ImageRow {
  Path path;  ///< Empty for a row that names no image.
  SequenceExample record;
};

/// Reads and checks images on all cores, and makes their records.
class ImageSource : public Source {
 public:
  explicit ImageSource(const ConvertRecordsOptions& given) : options(given), skipped(given) {}

 protected:
  /// `next` gives the rows in turn; `count` is how many there are.
  void read_images(const std::function<bool(ImageRow&)>& next, std::uint64_t count,
                   const Receiver& receiver) {
    struct Chunk {
      std::vector<ImageRow> rows;
      std::vector<Error> faults;
      FrameBuffer records;
    };
    const Look look;
    std::vector<Chunk> chunks(buffered_worker_count());
    // Until glibc has freed a block this large, it shrinks its heap after every image.
    Buffer(2 * bytes_per_chunk).bytes()[0] = {};
    std::uint64_t done = 0;
    skipped = SkippedRows(options);
    const auto fetch_ahead = [](const auto& rows, std::size_t first) {
      storage::will_read(first, rows.size(),
                         [&](std::size_t row) { return storage::ExpectedFile{rows[row].path}; });
    };
    std::deque<ImageRow> coming;  // Images in a bucket are asked about many at a time.
    const auto has_more = [&] {
      if (!coming.empty()) return true;
      for (ImageRow row; (coming.empty() || (coming.size() < storage::most_files_ahead &&
                                             !storage::is_local(coming.back().path))) &&
                         next(row);)
        coming.push_back(std::exchange(row, {}));
      fetch_ahead(coming, 0);
      return !coming.empty();
    };
    const auto produce = [&](std::size_t worker) {
      std::vector<ImageRow>& rows = chunks[worker].rows;
      rows.clear();
      for (std::uint64_t size = 0; size < bytes_per_chunk && has_more(); coming.pop_front()) {
        size += storage::status_of(rows.emplace_back(std::move(coming.front())).path).size + 4096;
      }
      fetch_ahead(coming, 0);
      return !rows.empty();
    };
    const auto transform = [&](std::size_t worker) {
      Chunk& chunk = chunks[worker];
      chunk.faults.clear();
      chunk.records.clear();
      for (ImageRow& row : chunk.rows) {
        fetch_ahead(chunk.rows, static_cast<std::size_t>(&row - chunk.rows.data()));
        try {
          if (!row.path.empty()) add_image(row.path, row.record.context);
          chunk.records.add(bytes_of(std::exchange(row.record, {}).serialize()));
        } catch (const Error& error) {
          if (error.code() == ErrorCode::Interrupted || error.code() == ErrorCode::InvalidArgument)
            throw;
          // An image is not bad because its server is down.
          if (error.code() == ErrorCode::Io && !storage::is_local(row.path)) throw;
          chunk.faults.push_back(error.at(Location{row.path}));
        }
      }
      receiver.transform(chunk.records.block(), worker, {});
    };
    run_pipeline(chunks.size(), produce, transform, [&](std::size_t worker) {
      const Chunk& chunk = chunks[worker];
      if (!chunk.faults.empty()) skipped.add(chunk.faults[0], chunk.faults.size());
      receiver.consume(chunk.records.block(), worker, {});
      done += chunk.rows.size();
      bytes_done_ += chunk.records.frames.size();
      if (options.progress) options.progress(bytes_done_, bytes_done_ / done * count);
    });
    bytes_done_ = 0;
  }

  const ConvertRecordsOptions& options;
  SkippedRows skipped;

 private:
  static void add_image(const Path& path, Features& features) {
    const std::unique_ptr<File> file = storage::open_file(path);
    if (!file->size()) throw Error(ErrorCode::WrongKind, "this is not a file", "name an image");
    require_message_size(*file->size());
    BytesList encoded{std::string()};
    encoded[0].resize(*file->size());
    file->read_exactly(0, std::as_writable_bytes(std::span(encoded[0])));
    const formats::ImageInfo image = formats::check_image(bytes_of(encoded[0]));
    const auto add = [&](const char* name, Feature feature) {
      if (features.emplace(name, std::move(feature)).second) return;
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the table has a column {} already", quote(name)),
                  "rename it in the table");
    };
    add("image/encoded", std::move(encoded));
    add("image/format", BytesList{std::string(image.format)});
    add("image/colorspace", BytesList{std::string(image.colorspace)});
    add("image/height", Int64List{image.height});
    add("image/width", Int64List{image.width});
    add("image/channels", Int64List{image.channels});
  }

  std::uint64_t bytes_done_ = 0;
};

class ImageFolders final : public ImageSource {
 public:
  ImageFolders(formats::ImageFiles files, const ConvertRecordsOptions& given)
      : ImageSource(given), files_(std::move(files)) {
    std::erase_if(files_.images, [&](const formats::ImageFiles::Image& image) {
      const formats::ImageFiles::Folder& folder = files_.folders[image.folder];
      const bool is_taken = formats::takes_split(options.from_split, folder.split);
      if (!is_taken && folder.split.empty()) unsplit_.add(folder, image.name);
      if (is_taken && folder.is_within_class) deep_.add(folder, image.name);
      if (is_taken && folder.class_name.empty()) loose_.add(folder, image.name);
      return !is_taken;
    });
  }

  bool read(const Receiver& receiver) override {
    if (!receiver.needs_frames && !options.skip_bad_rows) {
      receiver.consume({.count = files_.images.size()}, 0, {});
      return true;
    }
    const std::vector<std::string> names = class_names();
    std::size_t next = 0;
    read_images(
        [&](ImageRow& row) {
          if (next == files_.images.size()) return false;
          const auto& [number, name] = files_.images[next++];
          const formats::ImageFiles::Folder& folder = files_.folders[number];
          const Path below = folder.below / name;
          row.path = folder.root / below;
          row.record.context["image/filename"] = BytesList{below};
          if (!folder.class_name.empty()) {
            const auto found = std::ranges::lower_bound(names, folder.class_name);
            row.record.context["image/class/label"] = Int64List{found - names.begin()};
            row.record.context["image/class/text"] = BytesList{*found};
          }
          return true;
        },
        files_.images.size(), receiver);
    return true;
  }

  void describe(ConvertRecordsReport& report) const override {
    skipped.describe(report);
    const auto say = [&](const Examples& found, std::string_view noun, std::string_view what) {
      if (found.count == 0) return;
      report.notices.push_back(
          fmt::format("{} {}, such as {}", counted(found.count, noun), what, found.first.string()));
    };
    say({files_.other_files, files_.first_other_file}, "file", "not named like an image left out");
    say(deep_, "image", "in a folder within a class's folder given that class");
    say(unsplit_, "image", "outside the splits' folders left out");
    if (!files_.classes.empty())
      say(loose_, "image", "outside the classes' folders given no label");
  }
  [[nodiscard]] bool can_stop_early() const override { return true; }
  [[nodiscard]] std::vector<std::string> class_names() const override {
    return {files_.classes.begin(), files_.classes.end()};
  }

 private:
  struct Examples {
    std::uint64_t count = 0;
    Path first;
    void add(const formats::ImageFiles::Folder& folder, const std::string& name) {
      if (count++ == 0) first = folder.root / folder.below / name;
    }
  };

  formats::ImageFiles files_;
  Examples unsplit_;
  Examples deep_;
  Examples loose_;
};

class ImageTable final : public ImageSource {
 public:
  ImageTable(std::unique_ptr<Source> table, Path root, const ConvertRecordsOptions& given)
      : ImageSource(given), table_(std::move(table)), root_(std::move(root)) {}

  bool read(const Receiver& receiver) override {
    while (!rows_) read_table();
    RecordReader reader(rows_);
    std::uint64_t named = 0;
    read_images(
        [&](ImageRow& row) {
          const std::optional<Bytes> payload = reader.next();
          if (payload) row.record = SequenceExample::parse(*payload);
          if (payload) row.path = image_of(row.record.context, reader.count());
          named += row.path.empty() ? 0 : 1;
          return payload.has_value();
        },
        count_, receiver);
    if (named == 0 && count_ != 0) {
      throw Error(ErrorCode::NotFound,
                  fmt::format("no row has a value in column {}", quote(options.image_column)),
                  "check --image-column");
    }
    return true;
  }

  void describe(ConvertRecordsReport& report) const override {
    table_->describe(report);
    skipped.describe(report);
  }
  [[nodiscard]] bool can_stop_early() const override { return true; }

 private:
  /// The table goes to disk first, because one chunk of its rows can name gigabytes of images.
  void read_table() {
    storage::ScratchFile scratch;
    count_ = 0;
    const auto keep = [&](const RecordBlock& block, std::size_t, const Path&) {
      scratch.writer->write(block.frames);
      count_ += block.count;
    };
    if (table_->read({[](const RecordBlock&, std::size_t, const Path&) {}, keep}))
      rows_ = std::move(scratch.reader);
  }

  [[nodiscard]] Path image_of(const Features& features, std::uint64_t row) const {
    const auto found = features.find(options.image_column);
    if (found == features.end()) return {};
    const auto* const names = std::get_if<BytesList>(&found->second);
    if (names == nullptr || names->size() != 1 || names->front().find('\0') != std::string::npos) {
      throw Error(
          ErrorCode::WrongKind,
          fmt::format("row {}: column {} is not one file's name", row, quote(options.image_column)),
          "check --image-column");
    }
    Path name = names->front();
    const std::string_view scheme = storage::scheme_of(name);
    if (scheme == "s3" || scheme == "gs") return name;
    if (names->front().find("://") != std::string::npos) {  // Not quoted, since it may be signed.
      throw Error(ErrorCode::Unsupported,
                  fmt::format("row {}: column {} holds a URL other than s3:// or gs://", row,
                              quote(options.image_column)),
                  "download the images, and name their files");
    }
    return root_ / name;
  }

  std::unique_ptr<Source> table_;
  Path root_;
  std::shared_ptr<File> rows_;
  std::uint64_t count_ = 0;
};

}  // namespace

std::unique_ptr<Source> image_folder_source(const std::vector<Path>& inputs,
                                            SourceContext context) {
  std::optional<formats::ImageFiles> files = formats::image_files(inputs);
  if (!files) return nullptr;
  if (!files->are_splits_named || !context.options.from_split.empty())
    formats::require_split(inputs[0], files->splits, context.options.from_split);
  return std::make_unique<ImageFolders>(std::move(*files), context.options);
}

std::unique_ptr<Source> image_table_source(std::unique_ptr<Source> table, Path root,
                                           SourceContext context) {
  return std::make_unique<ImageTable>(std::move(table), std::move(root), context.options);
}

}  // namespace tfkeep::records
