#pragma once

#include <tfkeep/batch.h>
#include <tfkeep/error.h>
#include <tfkeep/record_reader.h>

#include <array>
#include <functional>
#include <vector>

#include "base/name_numbers.h"
#include "base/paths.h"
#include "records/example/slice_sizer.h"
#include "records/example/wire.h"

namespace tfkeep::records {

/// Turns Examples and SequenceExamples into columns. One thread at a time.
class BatchDecoder {
 public:
  /// Decodes every feature. One that changes its kind between records gets a column for each kind,
  /// and a Feature without a kind is a row of a column of kind None.
  BatchDecoder() = default;
  /// Decodes only into these columns, as parse_example does: another kind is an error, and a
  /// Feature without a kind is missing.
  explicit BatchDecoder(std::vector<Column> wanted);

  /// The batch is valid until the next call, and may have columns in which every row is missing.
  /// Throws Corrupt for a record that is no Example, and WrongKind; failed_row() is then its row.
  Batch& decode(std::span<const Bytes> payloads);
  /// The same, with errors that name the file and the record.
  Batch& decode(const RecordBlock& block, const Path& path);

  [[nodiscard]] std::size_t failed_row() const noexcept { return row_; }
  /// Makes a field that Example does not have an error, for a caller that must lose nothing.
  void refuse_unknown_fields() noexcept { refuses_unknown_ = true; }

 private:
  static constexpr std::int32_t no_column = -1;

  /// Where the features of one name go.
  struct Name {
    std::array<std::int32_t, 4> column_of_kind{no_column, no_column, no_column, no_column};
    std::int32_t last_column = no_column;
    std::uint64_t last_record = 0;
    bool is_wanted = false;
  };
  /// Recognises a short name of a context feature by two words.
  struct Shortcut {
    std::uint64_t head = 0;
    std::uint64_t tail = 0;
    std::uint32_t size = 0;
    std::uint32_t name = 0;
  };

  void start_batch(std::size_t rows);
  void decode_features(std::string_view map);
  const char* decode_short_entries(const char* at, const char* end);
  void decode_entry(std::string_view entry, bool is_feature_list);
  void decode_steps(Name& name, std::string_view key);
  Name& name_of(std::string_view key, bool is_feature_list);
  void add_shortcut(std::uint32_t name);
  Column* start_row(Name& name, std::string_view key, FeatureKind kind, bool is_feature_list);
  void drop_row(Column& column) const;

  Batch batch_;
  bool has_spec_ = false;
  bool wants_feature_lists_ = true;
  bool refuses_unknown_ = false;
  std::array<NameNumbers, 2> keys_;  ///< Of context features, and of feature lists.
  std::array<std::vector<Name>, 2> names_;
  std::vector<Shortcut> shortcuts_ = std::vector<Shortcut>(256);
  FeatureReader reader_;
  std::vector<Bytes> payloads_;
  std::size_t row_ = 0;
  std::uint64_t record_ = 0;  ///< Counts over all batches, from 1.
};

/// Decodes every feature of blocks a few rows at a time, so that time and memory follow the values
/// even where records share few names. Fields that Example lacks are errors. One thread at a time.
class SliceDecoder {
 public:
  SliceDecoder() { decoder_.refuse_unknown_fields(); }

  /// A batch may have columns in which every row is missing.
  void decode(RecordBlock block, const Path& path, const std::function<void(const Batch&)>& visit);

 private:
  BatchDecoder decoder_;
  SliceSizer sizer_{256};
};

/// The error for record `row` of a block, laid at its place in the file.
Error blame_record(const Error& error, const RecordBlock& block, std::size_t row, const Path& path);

}  // namespace tfkeep::records
