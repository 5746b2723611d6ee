#pragma once

#include <tfkeep/array.h>
#include <tfkeep/example.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// One level of lists, laid out as Arrow's large_list: list i spans offsets[i] to offsets[i + 1]
/// of the level below, and is missing if bit i of `validity` is clear. A missing list is empty.
struct Lists {
  Lists() { offsets.push_back(0); }

  Array<std::int64_t> offsets;
  Array<std::uint8_t> validity;

  [[nodiscard]] std::size_t size() const noexcept { return offsets.size() - 1; }
  [[nodiscard]] bool has(std::size_t index) const noexcept {
    return (validity[index / 8] >> index % 8 & 1) != 0;
  }
  [[nodiscard]] std::size_t start(std::size_t index) const noexcept {
    return static_cast<std::size_t>(offsets[index]);
  }
  [[nodiscard]] std::size_t length(std::size_t index) const noexcept {
    return start(index + 1) - start(index);
  }
  [[nodiscard]] std::size_t present_count() const noexcept;
  /// Whether every list that is present has exactly one item.
  [[nodiscard]] bool holds_single_items() const noexcept;

  /// Adds a list that stops at `end`.
  void push_back(std::size_t end, bool present = true) {
    const std::size_t index = size();
    if (index % 8 == 0) validity.push_back(0);
    validity[index / 8] |= static_cast<std::uint8_t>(present ? 1 << index % 8 : 0);
    offsets.push_back(static_cast<std::int64_t>(end));
  }
  void truncate(std::size_t count);
};

/// One feature over many records. Its arrays are those of Arrow's large_list of int64, float32 or
/// large_binary, with a second large_list for a feature list, so Arrow can use them in place.
struct Column {
  explicit Column(std::string feature_name = {}, FeatureKind feature_kind = FeatureKind::None,
                  bool holds_steps = false);

  std::string name;
  FeatureKind kind;
  bool is_feature_list;

  /// One list for each record: of values, or of steps for a feature list.
  Lists rows;
  /// One list of values for each step. A step without a kind is missing.
  Lists steps;

  /// The values; only the arrays of `kind` are in use.
  Array<std::int64_t> int64s;
  Array<float> floats;
  Array<std::int64_t> byte_offsets;
  Array<char> byte_data;

  [[nodiscard]] std::size_t value_count() const noexcept {
    return int64s.size() + floats.size() + byte_offsets.size() - 1;
  }
  [[nodiscard]] std::string_view bytes(std::size_t value) const noexcept {
    return {byte_data.data() + byte_offsets[value], byte_data.data() + byte_offsets[value + 1]};
  }
  /// The lists that hold values: `steps` for a feature list, else `rows`.
  [[nodiscard]] const Lists& value_lists() const noexcept { return is_feature_list ? steps : rows; }
  /// A copy of one of those lists.
  [[nodiscard]] Feature feature(std::size_t index) const;

  void push_bytes(std::string_view value) {
    byte_data.append(value);
    byte_offsets.push_back(static_cast<std::int64_t>(byte_data.size()));
  }
  /// Appends `count` values of a column of the same kind.
  void append_values(const Column& source, std::size_t first, std::size_t count);
  void append_values(const Feature& feature);
  void truncate_values(std::size_t count);
  /// Removes the rows and keeps the memory.
  void clear();
};

/// Records as columns, each with `rows` rows.
struct Batch {
  std::size_t rows = 0;
  std::vector<Column> columns;

  /// The first column of that name that has a kind, or else the one without. Throws NotFound, and
  /// WrongKind if the feature has one kind in some rows and another in others.
  [[nodiscard]] const Column& at(std::string_view name) const;
};

}  // namespace tfkeep
