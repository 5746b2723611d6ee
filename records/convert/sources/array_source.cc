#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/tensor/tensor_stream.h"
#include "base/text.h"
#include "base/threads/parallel.h"
#include "formats/arrays/idx.h"
#include "formats/arrays/npz.h"
#include "formats/file_formats.h"
#include "records/convert/sources/array_parts.h"
#include "records/convert/sources/table_source.h"
#include "storage/shard_names.h"

namespace tfkeep::records {
namespace {

constexpr std::uint64_t values_per_chunk = std::uint64_t{1} << 16;

/// An array whose first axis is the rows.
struct RowArray {
  Path path;
  std::string name;
  DType dtype;
  Shape shape;
  /// The next `count` elements, which start at `first`.
  std::function<Tensor(std::uint64_t first, std::size_t count)> read;

  [[nodiscard]] std::uint64_t rows() const { return static_cast<std::uint64_t>(shape[0]); }
  [[nodiscard]] std::size_t row_size() const {
    return rows() == 0 ? 0 : shape.element_count() / rows();
  }
};

Shape vector_of(std::size_t count) { return {static_cast<std::int64_t>(count)}; }

std::vector<RowArray> idx_arrays(const std::shared_ptr<File>& file) {
  const auto reader = std::make_shared<formats::IdxReader>(file);
  const auto read = [reader](std::uint64_t, std::size_t count) {
    const auto buffer = std::make_shared<Buffer>();
    const std::size_t size = count * dtype_size(reader->dtype());
    reader->read(size, *buffer);
    return Tensor::view_of_bytes(reader->dtype(), vector_of(count), buffer->bytes().first(size),
                                 buffer);
  };
  return {{file->path(), reader->shape().rank() == 1 ? "label" : "image", reader->dtype(),
           reader->shape(), read}};
}

std::vector<RowArray> numpy_arrays(const Path& path, bool is_part) {
  if (path == "-" || !storage::is_file(path)) {
    throw Error(ErrorCode::Unsupported, Location{path},
                "NumPy's formats cannot be read from a pipe", "name the file");
  }
  const std::shared_ptr<TensorSource> source = formats::open_numpy(path);
  std::vector<RowArray> arrays;
  for (const TensorInfo& info : source->tensors()) {
    auto read = [source, &info, stream = std::shared_ptr<TensorStream>()](
                    std::uint64_t first, std::size_t count) mutable {
      if (!stream) stream = std::make_shared<TensorStream>(*source, info);
      Tensor values = Tensor::uninitialized(info.dtype, vector_of(count));
      stream->read(first, values);
      return values;
    };
    // An .npy file's array is named after the file.
    std::string name =
        info.name == path.stem() ? storage::without_shard_numbers(info.name) : info.name;
    arrays.push_back(
        {path, is_part ? column_of_part(path) : name, info.dtype, info.shape, std::move(read)});
  }
  return arrays;
}

void fill_column(TableBuilder& builder, std::size_t index, const Tensor& values, std::size_t rows) {
  const std::size_t row_size = values.element_count() / rows;
  for (std::size_t row = 1; row <= rows; ++row)
    builder.column(index).rows.push_back(row * row_size);
  if (values.holds_strings()) {
    std::vector<TextValue> texts;
    for (const std::string& text : values.strings())
      texts.push_back({text, TextValue::Form::String});
    builder.fill(index, texts);
  } else {
    builder.fill(index, values);
  }
}

class ArrayTable final : public TableReader {
 public:
  explicit ArrayTable(std::vector<RowArray> arrays)
      : arrays_(std::move(arrays)), workers_(buffered_worker_count()) {
    for (const RowArray& array : arrays_) row_size_ += std::max<std::size_t>(array.row_size(), 1);
  }

  bool take_chunk(std::size_t worker) override {
    if (arrays_.empty() || next_row_ == arrays_[0].rows()) return false;
    Worker& own = workers_[worker];
    own.first_row = next_row_;
    own.rows = std::min(std::max<std::uint64_t>(values_per_chunk / row_size_, 1),
                        arrays_[0].rows() - next_row_);
    own.values.clear();
    for (const RowArray& array : arrays_) {
      own.values.push_back(array.read(next_row_ * array.row_size(), own.rows * array.row_size()));
    }
    next_row_ += own.rows;
    return true;
  }

  void build(std::size_t worker, TableBuilder& builder) override {
    Worker& own = workers_[worker];
    for (; own.columns < arrays_.size(); ++own.columns)
      builder.add_column(arrays_[own.columns].name);
    builder.start(own.rows, own.first_row + 1);
    for (std::size_t index = 0; index < own.columns; ++index)
      fill_column(builder, index, own.values[index], own.rows);
    builder.finish();
    builder.share_done =
        static_cast<double>(own.first_row + own.rows) / static_cast<double>(arrays_[0].rows());
  }

 private:
  struct Worker {
    std::uint64_t first_row = 0;
    std::size_t rows = 0;
    std::size_t columns = 0;
    std::vector<Tensor> values;
  };
  std::vector<RowArray> arrays_;
  std::vector<Worker> workers_;
  std::uint64_t row_size_ = 0;
  std::uint64_t next_row_ = 0;
};

class ArraySource final : public TableSource {
 public:
  ArraySource(Dataset inputs, SourceContext given, bool has_parts)
      : TableSource(std::move(inputs), given), has_parts_(has_parts) {}

 private:
  /// Files stand side by side as columns until a name repeats or a part ends; then rows follow.
  std::unique_ptr<TableReader> open(std::size_t& next) override {
    std::vector<RowArray> table;
    std::set<std::string> names;
    const Path part = part_of_arrays(files.files()[next]);
    for (; next < files.files().size(); ++next) {
      if (has_parts_ && part_of_arrays(files.files()[next]) != part) break;
      const std::shared_ptr<File> file = files.open_file(next);
      std::vector<RowArray> arrays = formats::format_of(file).kind == formats::FormatKind::Idx
                                         ? idx_arrays(file)
                                         : numpy_arrays(files.files()[next], has_parts_);
      std::ignore = files.open_file(next);  // Throws if numpy_arrays() met a newer file.
      if (std::ranges::any_of(arrays,
                              [&](const RowArray& array) { return names.contains(array.name); }))
        break;
      for (RowArray& array : arrays) {
        names.insert(array.name);
        if (!context.filter.keeps(array.name)) continue;
        check(array, table.empty() ? array : table[0]);
        table.push_back(std::move(array));
      }
    }
    // Images, images, labels, labels would otherwise pair the wrong two.
    if (!first_names_) first_names_ = names;
    if (names != first_names_) {
      throw Error(
          ErrorCode::WrongKind, Location{files.files()[next - 1]},
          "these arrays are not named like those before them, which their rows would follow",
          has_parts_ ? "give each column the same parts, or name the files as columns with --select"
                     : "name the files in pairs, as images, labels, images, labels");
    }
    // A header alone can claim any number of such rows.
    constexpr std::uint64_t most_empty_rows = 65536;
    if (!table.empty() && table[0].rows() > most_empty_rows &&
        std::ranges::all_of(table, [](const RowArray& array) { return array.row_size() == 0; })) {
      throw Error(ErrorCode::Unsupported, Location{table[0].path},
                  fmt::format("its {} hold no values", counted(table[0].rows(), "row")));
    }
    return std::make_unique<ArrayTable>(std::move(table));
  }

  void check(const RowArray& array, const RowArray& first) {
    const auto refuse = [&](ErrorCode code, std::string_view fault) {
      throw Error(code, Location{array.path}, fmt::format("array {} {}", quote(array.name), fault),
                  "choose the arrays with --select or --drop");
    };
    if (array.shape.rank() == 0) refuse(ErrorCode::WrongKind, "is a scalar, and has no rows");
    if (dtype_kind(array.dtype) == DTypeKind::Complex)
      refuse(ErrorCode::Unsupported, "is complex, which no feature can be");
    if (array.rows() != first.rows()) {
      refuse(ErrorCode::WrongKind,
             fmt::format("has {}, but {} has {}", counted(array.rows(), "row"), quote(first.name),
                         with_separators(first.rows())));
    }
    const Shape row(std::vector(array.shape.sizes().begin() + 1, array.shape.sizes().end()));
    if (const Shape& earlier = row_shapes_.emplace(array.name, row).first->second;
        has_parts_ && row != earlier) {
      throw Error(ErrorCode::WrongKind, Location{array.path},
                  fmt::format("this is named like a part of {}, but its rows are {}, not {}",
                              quote(array.name), row.to_string(), earlier.to_string()),
                  "if the files are columns, name them with --select");
    }
    if (row.rank() > 1) {
      notes.insert(fmt::format("feature {} is flat in row-major order; parse it with shape {}",
                               quote(array.name), row.to_string()));
    }
  }

  bool has_parts_;
  std::map<std::string, Shape> row_shapes_;
  std::optional<std::set<std::string>> first_names_;
};

}  // namespace

std::unique_ptr<Source> array_source(Dataset files, SourceContext context) {
  const std::vector<Path> parts = arrays_part_by_part(files.files(), context.options.select,
                                                      !context.options.from_split.empty());
  if (!parts.empty() && parts != files.files()) files = Dataset(parts);
  return std::make_unique<ArraySource>(std::move(files), context, !parts.empty());
}

}  // namespace tfkeep::records
