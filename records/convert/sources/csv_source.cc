#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "records/convert/sources/table_source.h"

namespace tfkeep::records {
namespace {

class CsvTable final : public TableReader {
 public:
  CsvTable(const std::shared_ptr<File>& file, const ConvertRecordsOptions& options)
      : reader(file, options.csv, options.encoding, options.decimal_mark),
        workers_(buffered_worker_count()),
        file_size_(static_cast<double>(*file->size())) {
    const formats::CsvLayout& layout = reader.layout();
    if (options.decimal_mark) {
      marks_ = {*options.decimal_mark, *options.decimal_mark};
    } else if (layout.dialect.delimiter == ';' || layout.decimal_mark != '.') {
      marks_ = {'.', ','};
    }
  }

  bool take_chunk(std::size_t worker) override {
    // A table without rows still has columns, so it gives one empty chunk.
    workers_[worker].has_text = reader.read(workers_[worker].chunk);
    return std::exchange(is_unread_, false) || workers_[worker].has_text;
  }

  void build(std::size_t worker, TableBuilder& builder) override {
    auto& [chunk, columns, has_text] = workers_[worker];
    for (const std::string& name : std::span(reader.layout().names).subspan(columns.size())) {
      columns.push_back(builder.add_column(name));
    }
    if (!has_text) return;
    reader.split(chunk);
    builder.bad_rows = chunk.bad_rows();
    builder.blank_rows = chunk.blank_rows();
    builder.share_done = static_cast<double>(chunk.file_offset()) / file_size_;
    builder.start(chunk.lines());
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (columns[column]) builder.fill(*columns[column], chunk, column, marks_);
    }
    builder.finish();
  }

  formats::CsvReader reader;

 private:
  struct alignas(128) Worker {
    formats::CsvChunk chunk;
    std::vector<std::optional<std::size_t>> columns;
    bool has_text = false;
  };
  std::vector<Worker> workers_;
  double file_size_;
  formats::DecimalMarks marks_;
  bool is_unread_ = true;
};

class CsvSource final : public TableSource {
 public:
  using TableSource::TableSource;

 private:
  std::unique_ptr<TableReader> open(std::size_t& next) override {
    files.will_read(next);
    const std::shared_ptr<File> file = files.open_file(next++);
    auto table = std::make_unique<CsvTable>(file, context.options);
    if (const std::size_t titles = table->reader.layout().title_rows; titles != 0) {
      notes.insert(fmt::format("{}: skipped {} above the header; --header-line chooses another",
                               file->path().string(), counted(titles, "title row")));
    }
    const formats::CsvLayout& layout = table->reader.layout();
    expects_decimal_commas |= layout.dialect.delimiter == ';' || layout.decimal_mark == ',';
    if (next > last_next_) require_same_header(layout, file->path());  // Not as a pass begins.
    last_next_ = next;
    last_names_ = layout.names;
    return table;
  }

  /// Parts without a header, as Spark writes them, each start with another row.
  void require_same_header(const formats::CsvLayout& layout, const Path& path) const {
    const std::vector<std::string>& names = layout.names;
    if (!layout.is_header_assumed || names.size() != last_names_.size() ||
        std::ranges::is_permutation(names, last_names_)) {
      return;
    }
    const auto [own, other] = std::ranges::mismatch(names, last_names_);
    throw Error(ErrorCode::InvalidArgument, Location{path},
                fmt::format("the first row may be data: it has {} where the file before has {}",
                            quote(*own), quote(*other)),
                "pass --no-header if it is data, or --header-line 1 if not");
  }

  std::size_t last_next_ = 0;
  std::vector<std::string> last_names_;
};

}  // namespace

std::unique_ptr<Source> csv_source(Dataset files, SourceContext context) {
  return std::make_unique<CsvSource>(std::move(files), context);
}

}  // namespace tfkeep::records
