#include "records/convert/types/json_rows.h"

#include <fmt/core.h>

#include "base/text.h"
#include "records/example/json_tags.h"
#include "records/example/scattered_rows.h"

namespace tfkeep::records {
namespace {

using Type = formats::JsonValue::Type;

/// The only member of an object, if it has that key and type.
const formats::JsonValue* tagged(const formats::JsonValue& value, std::string_view key, Type type) {
  if (value.type != Type::Object || value.extent == 1) return nullptr;
  const formats::JsonValue& member = *value.begin();
  return member.extent + 1 == value.extent && member.type == type && member.key == key ? &member
                                                                                       : nullptr;
}

std::optional<FeatureKind> list_tag_of(const formats::JsonValue& value) {
  for (std::size_t kind = 0; kind < std::size(list_tags); ++kind) {
    if (tagged(value, list_tags[kind], Type::Array) != nullptr)
      return static_cast<FeatureKind>(kind);
  }
  return std::nullopt;
}

bool is_scalar(const formats::JsonValue& value) {
  return value.type > Type::Array || tagged(value, base64_tag, Type::String) != nullptr;
}

bool is_list(const formats::JsonValue& value) {
  return value.type == Type::Array || list_tag_of(value);
}

std::vector<const formats::JsonValue*> items_of(const formats::JsonValue& list) {
  std::vector<const formats::JsonValue*> items;
  items.reserve(list.extent - 1);
  for (const formats::JsonValue& item : list.type == Type::Array ? list : *list.begin())
    items.push_back(&item);
  return items;
}

std::string joined(std::string_view parent, std::string_view key) {
  return std::string(parent).append("/").append(key);
}

}  // namespace

void JsonRows::build(const formats::JsonChunk& chunk) {
  for (std::size_t first = 0; first < chunk.rows(); first += rows_) {
    rows_ = std::min(sizer_.rows(), chunk.rows() - first);
    builder_.start(chunk.lines().subspan(first, rows_));
    decoded_.clear();
    for (row_ = 0; row_ < rows_; ++row_) {
      ++row_number_;
      for (const formats::JsonValue& member : chunk.row(first + row_))
        add_value(member.key, member);
    }
    finish_slice();
  }
}

void JsonRows::finish_slice() {
  std::ranges::sort(started_);  // The same order in each slice spares the encoder a sort by name.
  std::size_t present = 0;
  for (const std::size_t column : started_) {
    Gathered& gathered = gathered_[column];
    finish_rows(builder_.column(column).rows);
    present += builder_.column(column).rows.present_count();
    builder_.fill(column, gathered.values);
    gathered.values.clear();
    gathered.is_started = false;
  }
  sizer_.learn(rows_ * started_.size(), present);
  started_.clear();
  builder_.finish();
}

void JsonRows::add_value(std::string_view name, const formats::JsonValue& value) {
  if (value.type == Type::Null) {
    if (std::exchange(entry_of(name).last_row, row_number_) == row_number_)
      reject(name, "appears twice");
  } else if (is_scalar(value)) {
    const std::optional<std::size_t> column = start_row(name, false, {});
    if (!column) return;
    add_item(*column, value);
    set_row(builder_.column(*column).rows, row_, gathered_[*column].values.size());
    if ((builder_.traits(*column) & formats::trait::flat) == 0)
      builder_.observe(*column, formats::trait::flat, row_);
  } else if (is_list(value)) {
    add_list(name, items_of(value), list_tag_of(value));
  } else if (const formats::JsonValue* steps = tagged(value, feature_list_tag, Type::Array)) {
    add_steps(name, items_of(*steps), true);
  } else {
    for (const formats::JsonValue& member : value) add_value(joined(name, member.key), member);
  }
}

void JsonRows::add_list(std::string_view name, const Items& items, Tag tag) {
  const auto first = std::ranges::find_if(
      items, [](const formats::JsonValue* item) { return item->type != Type::Null; });
  if (!tag && first != items.end() && !is_scalar(**first)) {
    return is_list(**first) ? add_steps(name, items, false) : add_objects(name, items);
  }
  if (!tag && items.empty()) {
    const std::optional<std::size_t> flat = column_of(entry_of(name), name, false, {});
    if (flat && (builder_.traits(*flat) & formats::trait::nested) != 0)
      return add_steps(name, items, false);
  }
  const std::optional<std::size_t> column = start_row(name, false, tag);
  if (!column) return;
  if (tag == FeatureKind::None && !items.empty()) return reject(name, "has values but no kind");
  for (const formats::JsonValue* item : items) add_item(*column, *item);
  set_row(builder_.column(*column).rows, row_, gathered_[*column].values.size());
  if (!tag && !items.empty()) builder_.observe(*column, formats::trait::flat, row_);
}

void JsonRows::add_steps(std::string_view name, const Items& steps, bool is_tagged) {
  Tag tag;
  bool has_lists = false;
  for (const formats::JsonValue* step : steps) {
    if (step->type == Type::Null) continue;
    const Tag own = list_tag_of(*step);
    if (!is_list(*step) || own == FeatureKind::None || (own && tag && own != tag)) {
      return reject(name, "has steps that are not all lists of one kind");
    }
    has_lists = true;
    if (own) tag = own;
  }
  if (is_tagged && !has_lists) tag = FeatureKind::None;
  const std::optional<std::size_t> column = start_row(name, true, tag);
  if (!column) return;
  for (const formats::JsonValue* step : steps) {
    if (step->type != Type::Null) {
      for (const formats::JsonValue& item : step->type == Type::Array ? *step : *step->begin())
        add_item(*column, item);
    }
    builder_.column(*column).steps.push_back(gathered_[*column].values.size(),
                                             step->type != Type::Null);
  }
  set_row(builder_.column(*column).rows, row_, builder_.column(*column).steps.size());
  if (!tag) builder_.observe(*column, formats::trait::nested, row_);
}

/// A list of objects becomes a list for each key, which stay aligned only if all have every key.
void JsonRows::add_objects(std::string_view name, const Items& objects) {
  std::vector<std::pair<std::string_view, Items>> lists;
  bool is_aligned = true;
  for (const formats::JsonValue* object : objects) {
    is_aligned &= object->type == Type::Object;
    if (object->type != Type::Object) continue;
    for (const formats::JsonValue& member : *object) {
      auto list = std::ranges::find(lists, member.key, &std::pair<std::string_view, Items>::first);
      if (list == lists.end()) list = lists.insert(list, {member.key, {}});
      list->second.push_back(&member);
    }
  }
  for (const auto& [key, items] : lists) {
    const std::string full_name = joined(name, key);
    if (is_aligned && items.size() == objects.size()) {
      add_list(full_name, items, {});
    } else {
      reject(full_name, "is missing from some items of its list");
    }
  }
}

void JsonRows::add_item(std::size_t column, const formats::JsonValue& item) {
  using Form = TextValue::Form;
  Array<TextValue>& values = gathered_[column].values;
  if (item.type == Type::Number || item.type == Type::String) {
    return values.push_back({item.text, item.type == Type::Number ? Form::Number : Form::String});
  }
  if (item.type == Type::True || item.type == Type::False)
    return values.push_back({item.text, Form::Boolean});
  const std::string& name = builder_.column(column).name;
  if (item.type == Type::CutString)
    return reject(name, "has half of a surrogate pair, as text cut inside an emoji does");
  if (item.type == Type::Null)
    return reject(name, "has a null in a list, which no feature can hold");
  if (!is_scalar(item))
    return reject(name, "mixes values with lists or objects, or nests lists too deeply");
  std::optional<std::string> data = formats::decode_base64((*item.begin()).text);
  if (!data) return reject(name, "is not valid base64");
  values.push_back({decoded_.emplace_back(std::move(*data)), Form::String});
}

JsonRows::Name& JsonRows::entry_of(std::string_view name) {
  const std::uint32_t number = names_.number_of(name);
  if (number == entries_.size()) {
    Name& entry = entries_.emplace_back();
    for (auto& columns : entry.columns) columns.fill(unmade);
    entry.is_kept = builder_.keeps(name);
  }
  return entries_[number];
}

std::optional<std::size_t> JsonRows::column_of(Name& entry, std::string_view name,
                                               bool is_feature_list, Tag tag) {
  std::int32_t& column =
      entry.columns[is_feature_list ? 1 : 0][tag ? static_cast<std::size_t>(*tag) : 4];
  if (column == unmade && entry.is_kept) {
    column = static_cast<std::int32_t>(*builder_.add_column(name, is_feature_list, tag));
    gathered_.emplace_back();
  }
  return column == unmade ? std::nullopt : std::optional<std::size_t>(column);
}

std::optional<std::size_t> JsonRows::start_row(std::string_view name, bool is_feature_list,
                                               Tag tag) {
  Name& entry = entry_of(name);
  const std::optional<std::size_t> column = column_of(entry, name, is_feature_list, tag);
  if (!column) return column;
  if (std::exchange(entry.last_row, row_number_) == row_number_) {
    reject(name, "appears twice");
    return std::nullopt;
  }
  if (!std::exchange(gathered_[*column].is_started, true)) {
    start_rows(builder_.column(*column).rows, rows_);
    started_.push_back(*column);
  }
  return column;
}

void JsonRows::reject(std::string_view name, std::string_view fault) {
  if (!builder_.keeps(name)) return;
  builder_.reject(row_, fmt::format("{} {}", quote(name), fault),
                  "mend the row, or --drop that key");
}

}  // namespace tfkeep::records
