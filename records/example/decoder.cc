#include "records/example/decoder.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/record/record_frame.h"
#include "records/example/scattered_rows.h"

namespace tfkeep::records {
namespace {

// Where every record brings new names, the columns of earlier batches are let go.
constexpr std::size_t most_idle_names = 8192;
constexpr std::size_t longest_probe = 8;
constexpr std::size_t longest_varint = 10;

/// A key's first 8 bytes. It reads that many, however short the key is.
std::uint64_t head_of(const char* key, std::size_t size) {
  return load<std::uint64_t>(key) << (64 - 8 * std::min<std::size_t>(size, 8));
}

/// Its last 8; with the head and the size, they are all of a key of up to 16.
std::uint64_t tail_of(const char* key, std::size_t size) {
  return size > 8 ? load<std::uint64_t>(key + size - 8) : 0;
}

std::size_t hash_of(std::uint64_t head, std::uint64_t tail) {
  const std::uint64_t mixed = (head ^ head >> 32) * 0x9e3779b97f4a7c15 + (tail ^ tail >> 32);
  return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 40;
}

/// The varint of `size` bytes that ends at `end`, after at least 8 readable bytes. Nullopt if those
/// bytes are anything but one varint.
std::optional<std::uint64_t> single_varint(const char* end, std::size_t size) {
  constexpr std::uint64_t more = 0x8080808080808080;  // Set in each byte of a varint but its last.
  // Joins the low 7 bits of each byte: in pairs, in fours, and then all eight.
  const auto gather = [](std::uint64_t word) {
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  };
  if (size == 0 || size > longest_varint) return std::nullopt;
  // Bytes before the last eight count only in a number as long as a negative one.
  const std::size_t extra = size - std::min<std::size_t>(size, 8);
  const std::size_t unused_bits = 64 - 8 * (size - extra);
  const std::uint64_t last = load<std::uint64_t>(end - 8) >> unused_bits;
  const std::uint64_t extra_mask = (std::uint64_t{1} << 8 * extra) - 1;
  const std::uint64_t first = load<std::uint16_t>(end - size - 1 + (extra != 0)) & extra_mask;
  const std::uint64_t all_but_last_byte = more >> 8 >> unused_bits;
  if ((last & more) != all_but_last_byte || (~first & more & extra_mask) != 0) return std::nullopt;
  return gather(last) << 7 * extra | (first & 0x7f) | (first >> 1 & 0x3f80);
}

}  // namespace

BatchDecoder::BatchDecoder(std::vector<Column> wanted)
    : batch_{0, std::move(wanted)}, wants_feature_lists_(false) {
  for (std::size_t index = 0; index < batch_.columns.size(); ++index) {
    const Column& column = batch_.columns[index];
    Name& name = name_of(column.name, column.is_feature_list);
    if (std::exchange(name.is_wanted, true)) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("feature {} is asked for twice", quote(column.name)));
    }
    name.column_of_kind[static_cast<int>(column.kind)] = static_cast<std::int32_t>(index);
    wants_feature_lists_ |= column.is_feature_list;
  }
  has_spec_ = true;
}

void BatchDecoder::start_batch(std::size_t rows) {
  const std::size_t name_count = names_[0].size() + names_[1].size();
  if (name_count > most_idle_names + (has_spec_ ? batch_.columns.size() : 0)) {
    const bool refuses_unknown = refuses_unknown_;
    *this = has_spec_ ? BatchDecoder(std::move(batch_.columns)) : BatchDecoder();
    refuses_unknown_ = refuses_unknown;
  }
  batch_.rows = rows;
  for (Column& column : batch_.columns) {
    column.clear();
    start_rows(column.rows, rows);
  }
}

Batch& BatchDecoder::decode(std::span<const Bytes> payloads) {
  start_batch(payloads.size());
  for (row_ = 0; row_ < payloads.size(); ++row_) {
    ++record_;
    reader_.skipped_unknown = false;
    reader_.for_each_map(
        payloads[row_], wants_feature_lists_, [&](std::string_view map, bool lists) {
          if (!lists) return decode_features(map);
          reader_.for_each_item(map, [&](std::string_view entry) { decode_entry(entry, true); });
        });
    if (reader_.skipped_unknown && refuses_unknown_) throw_malformed("it has other fields");
  }
  for (Column& column : batch_.columns) finish_rows(column.rows);
  return batch_;
}

Batch& BatchDecoder::decode(const RecordBlock& block, const Path& path) {
  std::vector<Bytes> payloads = std::move(payloads_);
  payloads.clear();
  for (const Bytes payload : block) payloads.push_back(payload);
  try {
    decode(payloads);
  } catch (const Error& error) {
    throw blame_record(error, block, row_, path);
  }
  payloads_ = std::move(payloads);
  return batch_;
}

void BatchDecoder::decode_features(std::string_view map) {
  const char* const end = map.data() + map.size();
  for (const char* at = map.data(); (at = decode_short_entries(at, end)) != end;) {
    WireReader reader({at, end});
    WireField field;
    reader.next(field);
    at = reader.position();
    if (field.is_message(1)) {
      decode_entry(field.body, false);
    } else {
      reader_.skipped_unknown = true;
    }
  }
}

/// The fast path. Takes entries for as long as each is a short_entry with a name that has been seen
/// before, and returns the first that is not. It only declines: the general path, which takes that
/// entry, reports all errors and learns new names.
const char* BatchDecoder::decode_short_entries(const char* at, const char* const end) {
  const Shortcut* const shortcuts = shortcuts_.data();
  const std::size_t mask = shortcuts_.size() - 1;
  Name* const names = names_[0].data();
  Column* const columns = batch_.columns.data();
  const std::uint64_t record = record_;
  const std::size_t row = row_;
  using namespace short_entry;
  constexpr std::ptrdiff_t shortest = before_key + 1 + after_key + 1;
  for (const char* next = at; end - at >= shortest; at = next) {
    // 1. The word before the key gives the sizes of the entry, the key, and so the value.
    const auto before = load<std::uint32_t>(at);
    const std::size_t entry_size = before >> 8 & 0xff;
    const std::size_t key_size = before >> 24;
    const std::size_t size = entry_size - key_size - (2 + after_key);  // Wraps if they do not fit.
    next = at + 2 + entry_size;
    if ((before & start_mask) != start || key_size == 0 || size - 1 > longest_body ||
        entry_size + 2 > static_cast<std::size_t>(end - at)) {
      break;
    }

    // 2. One comparison checks the three tags and lengths after the key. The load ends at the
    // value, so that it stays inside the entry.
    const char* const key = at + before_key;
    const char* const value = key + key_size + after_key;
    const std::uint64_t after = load<std::uint64_t>(value - 8) >> (64 - 8 * after_key);
    const std::size_t kind = (after & kind_mask) >> kind_shift;
    if ((after & ~kind_mask) != middle + size * per_value_byte) break;

    // 3. The name leads to a column, unless the kind is new or the record repeats the name.
    const std::uint64_t head = head_of(key, key_size);
    const std::uint64_t tail = tail_of(key, key_size);
    const Shortcut* shortcut = nullptr;
    for (std::size_t slot = hash_of(head, tail);; ++slot) {
      shortcut = &shortcuts[slot & mask];
      if (shortcut->head == head && shortcut->tail == tail && shortcut->size == key_size &&
          (key_size <= 16 || keys_[0][shortcut->name] == std::string_view(key, key_size))) {
        break;
      }
      if (shortcut->size == 0) return at;
    }
    Name& name = names[shortcut->name];
    const std::int32_t index = name.column_of_kind[kind];
    if (!name.is_wanted && kind != 0) continue;
    if (index == no_column || name.last_record == record) break;

    // 4. The value joins the column, if it is just one.
    Column& column = columns[index];
    if (kind == static_cast<int>(FeatureKind::Float) && size == sizeof(float)) {
      column.floats.push_back(load<float>(value));
      set_row(column.rows, row, column.floats.size());
    } else if (kind == static_cast<int>(FeatureKind::Int64)) {
      const std::optional<std::uint64_t> number = single_varint(next, size);
      if (!number) break;
      column.int64s.push_back(static_cast<std::int64_t>(*number));
      set_row(column.rows, row, column.int64s.size());
    } else if (kind == static_cast<int>(FeatureKind::Bytes)) {
      constexpr std::ptrdiff_t fixed_copy = 32;  // Faster than one of the exact size.
      char* const out = column.byte_data.room(longest_body + 1);
      if (size <= fixed_copy && end - value >= fixed_copy) {
        std::memcpy(out, value, fixed_copy);
      } else {
        std::memcpy(out, value, size);
      }
      column.byte_data.set_end(out + size);
      column.byte_offsets.push_back(static_cast<std::int64_t>(column.byte_data.size()));
      set_row(column.rows, row, column.byte_offsets.size() - 1);
    } else {
      break;
    }
    name.last_record = record;
    name.last_column = index;
  }
  return at;
}

void BatchDecoder::decode_entry(std::string_view entry, bool is_feature_list) {
  const std::string_view key = reader_.read_entry(entry);
  Name& name = name_of(key, is_feature_list);
  if (!name.is_wanted) return;
  if (is_feature_list) return decode_steps(name, key);
  if (Column* column = start_row(name, key, reader_.read_feature(reader_.values()), false)) {
    reader_.append_to(*column);
    set_row(column->rows, row_, column->value_count());
  }
}

void BatchDecoder::decode_steps(Name& name, std::string_view key) {
  Column* column = nullptr;
  std::size_t kindless = 0;  // Steps that wait for a later one to show their column.
  const auto begin = [&](FeatureKind kind) {
    column = start_row(name, key, kind, true);
    for (; kindless > 0; --kindless) column->steps.push_back(column->value_count(), false);
  };
  for (const std::string_view part : reader_.values()) {
    reader_.for_each_item(part, [&](std::string_view step) {
      const FeatureKind kind = reader_.read_feature({&step, 1});
      if (column == nullptr && kind == FeatureKind::None) {
        ++kindless;
        return;
      }
      if (column == nullptr) begin(kind);
      if (kind != FeatureKind::None && kind != column->kind) {
        throw Error(ErrorCode::WrongKind,
                    fmt::format("feature list {} has steps of both {} and {}", quote(key),
                                kind_name(column->kind), kind_name(kind)));
      }
      reader_.append_to(*column);
      column->steps.push_back(column->value_count(), kind != FeatureKind::None);
    });
  }
  if (column == nullptr) begin(FeatureKind::None);
  set_row(column->rows, row_, column->steps.size());
}

BatchDecoder::Name& BatchDecoder::name_of(std::string_view key, bool is_feature_list) {
  std::vector<Name>& names = names_[is_feature_list ? 1 : 0];
  const std::uint32_t number = keys_[is_feature_list ? 1 : 0].number_of(key);
  if (number < names.size()) return names[number];
  names.push_back({.is_wanted = !has_spec_ && batch_.rows != 0});
  if (!is_feature_list) {
    const bool is_crowded = names.size() * 8 > shortcuts_.size();
    if (is_crowded) shortcuts_.assign(shortcuts_.size() * 4, {});
    for (std::uint32_t added = is_crowded ? 0 : number; added <= number; ++added)
      add_shortcut(added);
  }
  return names.back();
}

void BatchDecoder::add_shortcut(std::uint32_t name) {
  const std::size_t size = keys_[0][name].size();
  if (size == 0 || size > short_entry::longest_body) return;
  const std::string padded = keys_[0][name] + std::string(8, '\0');
  const Shortcut shortcut{head_of(padded.data(), size), tail_of(padded.data(), size),
                          static_cast<std::uint32_t>(size), name};
  // Names that differ only in their middle collide; past a few they take the general path.
  for (std::size_t probe = 0; probe < longest_probe; ++probe) {
    Shortcut& slot =
        shortcuts_[(hash_of(shortcut.head, shortcut.tail) + probe) % shortcuts_.size()];
    if (slot.size != 0) continue;
    slot = shortcut;
    return;
  }
}

/// The column for this record's feature, which replaces any of the same name before it. Null for a
/// Feature that counts as missing.
Column* BatchDecoder::start_row(Name& name, std::string_view key, FeatureKind kind,
                                bool is_feature_list) {
  if (name.last_record == record_)
    drop_row(batch_.columns[static_cast<std::size_t>(name.last_column)]);
  std::int32_t index = name.column_of_kind[static_cast<int>(kind)];
  if (index == no_column && has_spec_) {
    index = *std::ranges::max_element(name.column_of_kind);
    const FeatureKind wanted = batch_.columns[static_cast<std::size_t>(index)].kind;
    if (kind != FeatureKind::None) {
      throw Error(ErrorCode::WrongKind,
                  fmt::format("feature {} holds {}, not {}", quote(key), kind_name(kind),
                              kind_name(wanted)),
                  "see the kinds with `tfkeep records schema`");
    }
    if (!is_feature_list) return nullptr;
  } else if (index == no_column) {
    index = name.column_of_kind[static_cast<int>(kind)] =
        static_cast<std::int32_t>(batch_.columns.size());
    start_rows(batch_.columns.emplace_back(std::string(key), kind, is_feature_list).rows,
               batch_.rows);
  }
  name.last_record = record_;
  name.last_column = index;
  return &batch_.columns[static_cast<std::size_t>(index)];
}

void BatchDecoder::drop_row(Column& column) const {
  column.rows.offsets[row_ + 1] = 0;
  std::size_t before = row_;
  while (before > 0 && column.rows.offsets[before] == 0) --before;
  const std::size_t end = before == 0 ? 0 : column.rows.start(before) - 1;
  if (column.is_feature_list) column.steps.truncate(end);
  column.truncate_values(column.is_feature_list ? column.steps.start(end) : end);
}

void SliceDecoder::decode(RecordBlock block, const Path& path,
                          const std::function<void(const Batch&)>& visit) {
  while (block.count != 0) {
    const Batch& batch = decoder_.decode(formats::take_front(block, sizer_.rows()), path);
    visit(batch);
    std::size_t present = 0;
    std::size_t used = 0;
    for (const Column& column : batch.columns) {
      const std::size_t count = column.rows.present_count();
      present += count;
      used += count != 0 ? 1 : 0;
    }
    sizer_.learn(batch.rows * batch.columns.size(), present);
    // Keeping the idle columns would now cost more than making the others anew.
    if (batch.columns.size() > 4 * used + 256) {
      decoder_ = {};
      decoder_.refuse_unknown_fields();
    }
  }
}

Error blame_record(const Error& error, const RecordBlock& block, std::size_t row,
                   const Path& path) {
  RecordBlock rest = block;
  formats::take_front(rest, row);
  return {error.code(), Location{path, rest.offset},
          fmt::format("record {}: {}", rest.first_index, error.cause()), error.remedy()};
}

}  // namespace tfkeep::records
