#pragma once

#include <map>
#include <set>

#include "records/batch/arrow_abi.h"
#include "records/convert/types/table_builder.h"

namespace tfkeep::records {

/// Says which columns change their form, over all the tables of one conversion.
class ArrowNotes {
 public:
  ArrowNotes(const FeatureFilter& filter, std::set<std::string>& notes)
      : filter_(filter), notes_(notes) {}

  /// Throws WrongKind, without a location, if a time has another unit than in an earlier table.
  void add(const ArrowSchema& schema, const std::string& name = {});

 private:
  const FeatureFilter& filter_;
  std::set<std::string>& notes_;
  std::map<std::string, std::string> units_;
};

/// A column of evenly spaced integers that is stored as its name, start and step alone.
struct RangeColumn {
  std::string name;
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::uint64_t rows = 0;
};

/// Spreads Arrow record batches over a builder's columns: a struct's fields become "a/b", a list of
/// structs a list for each field, and a list of lists a feature list. One for each worker.
class ArrowRows {
 public:
  /// What decides a column's kind where no option does. For doubles, the values always do.
  enum class Kinds { FromValues, FromTypes };

  explicit ArrowRows(TableBuilder& builder, Kinds kinds = Kinds::FromValues)
      : builder_(builder), kinds_(kinds) {}

  /// Throws Unsupported, without a location, for a column that no feature can hold.
  void build(const ArrowSchema& schema, const ArrowArray& batch, std::uint64_t first_row,
             const std::optional<RangeColumn>& range = {});

 private:
  /// Which items of an array are meant, in order; negative for one whose parent is null.
  using Places = Array<std::int64_t>;

  void add(const std::string& name, const ArrowSchema& schema, const ArrowArray& array,
           Places places);
  void add_values(const std::string& name, const ArrowSchema& schema, const ArrowArray& array,
                  Places& places);
  void fill(std::size_t index, std::string_view format, const ArrowArray& array,
            const Places& places);

  TableBuilder& builder_;
  Kinds kinds_;
  /// For each array of values, which every batch has in the same order.
  std::vector<std::optional<std::size_t>> columns_;
  std::size_t next_column_ = 0;
  std::set<std::string> names_;
  std::vector<Lists> levels_;  ///< The lists around the array being added.
  Array<TextValue> texts_;
};

}  // namespace tfkeep::records
