#pragma once

#include <array>
#include <deque>

#include "base/name_numbers.h"
#include "formats/text/json/json_reader.h"
#include "records/convert/types/table_builder.h"
#include "records/example/slice_sizer.h"

namespace tfkeep::records {

/// Spreads JSON objects over a builder's columns. One for each worker.
class JsonRows {
 public:
  explicit JsonRows(TableBuilder& builder) : builder_(builder) {}

  void build(const formats::JsonChunk& chunk);

 private:
  using Items = std::vector<const formats::JsonValue*>;
  using Tag = std::optional<FeatureKind>;
  static constexpr std::int32_t unmade = -1;

  struct Name {
    /// By whether it is a feature list, then by tag, with the untagged last.
    std::array<std::array<std::int32_t, 5>, 2> columns;
    std::uint64_t last_row = 0;
    bool is_kept = true;
  };
  struct Gathered {
    Array<TextValue> values;
    bool is_started = false;
  };

  void finish_slice();
  void add_value(std::string_view name, const formats::JsonValue& value);
  void add_list(std::string_view name, const Items& items, Tag tag);
  void add_steps(std::string_view name, const Items& steps, bool is_tagged);
  void add_objects(std::string_view name, const Items& objects);
  void add_item(std::size_t column, const formats::JsonValue& item);
  std::optional<std::size_t> start_row(std::string_view name, bool is_feature_list, Tag tag);
  std::optional<std::size_t> column_of(Name& entry, std::string_view name, bool is_feature_list,
                                       Tag tag);
  Name& entry_of(std::string_view name);
  void reject(std::string_view name, std::string_view fault);

  TableBuilder& builder_;
  NameNumbers names_;
  std::vector<Name> entries_;
  std::vector<Gathered> gathered_;    ///< For each of the builder's columns.
  std::vector<std::size_t> started_;  ///< The columns that this slice has.
  SliceSizer sizer_{512};
  std::deque<std::string> decoded_;
  std::size_t rows_ = 0;
  std::size_t row_ = 0;
  std::uint64_t row_number_ = 0;  ///< Counts over all slices, from 1.
};

}  // namespace tfkeep::records
