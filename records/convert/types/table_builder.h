#pragma once

#include <tfkeep/batch.h>
#include <tfkeep/tensor.h>

#include <optional>

#include "formats/text/csv/csv_reader.h"
#include "records/convert/sources/source.h"
#include "records/convert/types/column_types.h"
#include "records/convert/types/number_block.h"
#include "records/example/encoder.h"

namespace tfkeep::records {

/// A scalar of a JSON row, or of a typed column that may have to become something else.
struct TextValue {
  enum class Form : std::uint8_t {
    Number,   ///< With TextStream's padding after it.
    Boolean,  ///< "true" or "false".
    String
  };
  std::string_view text;
  Form form;
};

/// One worker's means to turn rows into records. For each slice of rows a source calls start(),
/// lays out and fills columns, and calls finish(). Types are inferred on the way.
class TableBuilder {
 public:
  TableBuilder(const ColumnTypes& types, SourceContext context)
      : types_(types), context_(context) {}

  /// Adds a column; nullopt if it is filtered out. Its kind is `tag` if that is given, whatever its
  /// values show. Columns may share a name if no row is in two of them.
  std::optional<std::size_t> add_column(std::string_view name, bool is_feature_list = false,
                                        std::optional<FeatureKind> tag = {});
  [[nodiscard]] bool keeps(std::string_view name) const { return context_.filter.keeps(name); }
  [[nodiscard]] Column& column(std::size_t index) { return columns_[index]; }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] formats::Traits traits(std::size_t index) const {
    return fields_[index].evidence.traits;
  }
  [[nodiscard]] std::optional<FeatureKind> forced_kind(std::size_t index) const {
    return fields_[index].forced;
  }

  /// Rows that are known by their lines, or by their numbers from `first_row` on.
  void start(std::span<const std::uint64_t> lines);
  void start(std::size_t rows, std::uint64_t first_row);

  /// Makes a column's rows and values from one column of a chunk.
  void fill(std::size_t index, const formats::CsvChunk& chunk, std::size_t column,
            formats::DecimalMarks marks);
  /// These give the values to a column whose lists are already laid out.
  void fill(std::size_t index, std::span<const TextValue> values);
  /// Where bytes are asked for, each list of uint8 becomes one value.
  void fill(std::size_t index, const Tensor& numbers);

  /// Notes that a row shows `traits` that its values do not.
  void observe(std::size_t index, formats::Traits traits, std::size_t row,
               std::string_view cell = {});
  /// Leaves a row out as a bad one. Its lists must still be laid out.
  void reject(std::size_t row, std::string cause, std::string remedy);
  /// The row that a column's value is in.
  [[nodiscard]] std::size_t row_of_value(std::size_t index, std::size_t value) const;

  void finish();

  /// Hands over the evidence since the last call; see ColumnTypes::merge().
  bool merge_into(ColumnTypes& types, const Path& path);

  /// What the slices have made; the source clears it. `records` has a count even without frames.
  bool needs_frames = true;
  FrameBuffer records;
  std::vector<formats::BadRow> bad_rows;
  std::uint64_t blank_rows = 0;
  double share_done = 0;  ///< Of the file, for progress.
  [[nodiscard]] std::string place_of(std::uint64_t line) const;

 private:
  struct Field {
    std::optional<FeatureKind> forced;
    bool is_float64 = false;
    Evidence evidence;
    Evidence* total = nullptr;
    bool is_unmerged = false;

    /// A cell with none of these traits cannot be of the forced kind.
    [[nodiscard]] formats::Traits fitting() const;
  };
  void mark_unmerged(std::size_t index) {
    if (!std::exchange(fields_[index].is_unmerged, true)) unmerged_.push_back(index);
  }
  template <class Cells>
  void fill_from(std::size_t index, const Cells& cells);
  template <class Cells>
  bool fill_as_numbers(std::size_t index, const Cells& cells);
  template <class Cells>
  void fill_as_float64(std::size_t index, const Cells& cells);
  void fill_as_raw_bytes(std::size_t index, Bytes values);
  void leave_out_nans(std::size_t index, const float* reals);
  template <class Cells>
  void keep_large_floats(std::size_t index, const Cells& cells, const std::int64_t* whole_parts);
  template <class Cells>
  void narrow_print_styles(std::size_t index, const Cells& cells, formats::Traits seen);
  template <class Cells>
  void examine(std::size_t index, const Cells& cells);
  [[nodiscard]] std::string_view line_word() const { return first_row_ == 0 ? "line" : "row"; }
  [[nodiscard]] std::uint64_t line_of(std::size_t row) const {
    return lines_.empty() ? first_row_ + row : lines_[row];
  }

  const ColumnTypes& types_;
  SourceContext context_;
  std::vector<Column> columns_;
  std::vector<Field> fields_;
  // With these two, no step costs anything for the columns that its rows lack.
  std::vector<std::size_t> filled_;    ///< In this slice.
  std::vector<std::size_t> unmerged_;  ///< Added or filled since merge_into().
  std::size_t rows_ = 0;
  std::span<const std::uint64_t> lines_;
  std::uint64_t first_row_ = 0;
  std::vector<bool> rejected_;
  BatchEncoder encoder_;
  NumberBlock block_;
};

}  // namespace tfkeep::records
