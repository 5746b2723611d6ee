#pragma once

// Python's pickle format, parsed into inert data. Nothing that a pickle names is imported or
// called.

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/arrays/file_piece.h"

namespace tfkeep::formats {

/// What a parsed pickle may take: about 150,000 tensors, or 5 million numbers in lists.
inline constexpr std::size_t most_pickle_memory = std::size_t{160} << 20;
/// Of a longer string only this much is held, and the rest stays in the file.
inline constexpr std::size_t longest_held_pickle_text = 4096;

struct PickleValue {
  enum class Kind : std::uint8_t {
    None,
    Bool,
    Integer,
    LargeInteger,  ///< Beyond 64 bits; its value is not kept.
    Float,
    // These have a PickleText.
    Text,
    Bytes,
    Global,  ///< Such as "collections.OrderedDict".
    // These have items.
    Tuple,
    List,
    Set,
    Dict,        ///< Keys and values in turn.
    Persistent,  ///< One item, an id of something outside the pickle.
    // This has a PickleObject.
    Object,
  };
  Kind kind = Kind::None;
  /// The number, its bits, or the place of what it refers to. Two values with one place are the
  /// same Python object.
  std::int64_t number = 0;
};

struct PickleText {
  std::string start;  ///< All of it, unless it is long.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// A call that Python would make, and what it would then do to the result.
struct PickleObject {
  PickleValue callable;
  PickleValue arguments;
  PickleValue state;
  std::vector<PickleValue> entries;  ///< Keys and values in turn, for a kind of dict.
  std::vector<PickleValue> appended;
};

/// Values may refer to each other in cycles.
struct Pickle {
  PickleValue root;
  std::uint64_t end = 0;  ///< Where it stops in its range.
  std::vector<PickleValue> persistent_ids;
  std::deque<PickleText> texts;
  std::deque<std::vector<PickleValue>> containers;
  std::deque<PickleObject> objects;

  // Each of these gives nothing for a value of another kind.
  [[nodiscard]] const PickleText* stored_text(PickleValue value) const;
  [[nodiscard]] std::string_view text(PickleValue value) const;
  [[nodiscard]] std::span<const PickleValue> items(PickleValue value) const;
  [[nodiscard]] const PickleObject* object(PickleValue value) const;
  /// The global that made an object.
  [[nodiscard]] std::string_view maker_of(PickleValue value) const;
  /// The keys and values of a dict, or of an object that is filled as one.
  [[nodiscard]] std::span<const PickleValue> entries(PickleValue value) const;
  [[nodiscard]] const PickleValue* find(PickleValue dict, std::string_view key) const;
};

/// Parses the pickle at `start` in `range`. Errors name `path`: Truncated, Corrupt, or Unsupported
/// past a limit.
Pickle parse_pickle(const StoredRange& range, std::uint64_t start, const Path& path);

}  // namespace tfkeep::formats
