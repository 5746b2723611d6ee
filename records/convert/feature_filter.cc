#include "records/convert/feature_filter.h"

#include <fmt/core.h>

#include "base/text.h"
#include "records/example/decoder.h"

namespace tfkeep::records {

class FeatureFilter::Rewriter {
 public:
  explicit Rewriter(const FeatureFilter& filter) : filter_(filter) {}

  Bytes rewrite(Bytes payload) {
    parts_.clear();
    for (auto& map : maps_) map.clear();
    reader_.for_each_map(payload, true, [&](std::string_view map, bool holds_lists) {
      reader_.for_each_item(
          map, [&](std::string_view entry) { add(entry, maps_[holds_lists ? 1 : 0]); });
    });
    if (reader_.skipped_unknown) throw_malformed("it has other fields");
    out_.clear();
    if (!maps_[0].empty() || maps_[1].empty()) put_map(1, maps_[0]);
    if (!maps_[1].empty()) put_map(2, maps_[1]);
    return std::as_bytes(std::span(out_));
  }

 private:
  struct Entry {
    std::string_view name;
    std::string_view old_name;
    std::size_t first_part;
    std::size_t end_part;
    std::size_t value_size;
  };

  void add(std::string_view entry, std::vector<Entry>& map) {
    const std::string_view key = reader_.read_entry(entry);
    const std::optional<std::string_view> name = filter_.name_for(key);
    if (!name) return;
    Entry& added = map.emplace_back(Entry{*name, key, parts_.size()});
    for (const std::string_view part : reader_.values())
      added.value_size += parts_.emplace_back(part).size();
    added.end_part = parts_.size();
  }

  void put_map(unsigned number, std::vector<Entry>& map) {
    if (!std::ranges::is_sorted(map, {}, &Entry::name))
      std::ranges::stable_sort(map, {}, &Entry::name);
    const auto entry_size = [](const Entry& entry) {
      return field_size(entry.name.size()) + field_size(entry.value_size);
    };
    std::size_t size = 0;
    for (const Entry& entry : map) {
      size += field_size(entry_size(entry));
      if (&entry != map.data() && (&entry)[-1].name == entry.name &&
          (&entry)[-1].old_name != entry.old_name) {
        throw Error(ErrorCode::InvalidArgument,
                    fmt::format("renaming would give two features the name {}", quote(entry.name)),
                    "rename or drop the other one too");
      }
    }
    char* out = put_field(out_.room(field_size(size)), number, size);
    for (const Entry& entry : map) {
      out = put_entry_start(out, entry.name, entry.value_size);
      for (std::size_t part = entry.first_part; part < entry.end_part; ++part) {
        out = std::ranges::copy(parts_[part], out).out;
      }
    }
    out_.set_end(out);
  }

  const FeatureFilter& filter_;
  FeatureReader reader_;
  std::vector<std::string_view> parts_;
  std::vector<Entry> maps_[2];
  Array<char> out_;
};

FeatureFilter::FeatureFilter(const ConvertRecordsOptions& options)
    : selects_(!options.select.empty()) {
  for (const std::string& name : options.select) rules_[name].selected = true;
  for (const std::string& name : options.drop) rules_[name].dropped = true;
  for (const auto& [name, new_name] : options.rename) {
    if (!is_utf8(new_name)) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the name {} is not UTF-8", quote(new_name)));
    }
    rules_[name].new_name = new_name;
  }
}

std::optional<std::string_view> FeatureFilter::name_for(std::string_view name) const {
  bool is_selected = !selects_;
  bool is_dropped = false;
  std::string_view new_name = name;
  // Selecting or dropping "a" takes "a/b" along.
  for (std::size_t end = name.size(); end != std::string_view::npos;
       end = name.substr(0, end).rfind('/')) {
    const auto found = rules_.find(name.substr(0, end));
    if (found == rules_.end()) continue;
    const Rule& rule = found->second;
    const bool renames = rule.new_name && end == name.size();
    if (!rule.seen && (renames || !rule.new_name)) rule.seen = true;
    is_selected |= rule.selected;
    is_dropped |= rule.dropped;
    if (renames) new_name = *rule.new_name;
  }
  return is_selected && !is_dropped ? std::optional(new_name) : std::nullopt;
}

void FeatureFilter::rewrite(const RecordBlock& block, const std::filesystem::path& path,
                            FrameBuffer& out) const {
  Rewriter rewriter(*this);
  out.clear();
  try {
    for (const Bytes payload : block) out.add(rewriter.rewrite(payload));
  } catch (const Error& error) {
    throw blame_record(error, block, out.count, path);
  }
}

void FeatureFilter::require_names_seen() const {
  for (const auto& [name, rule] : rules_) {
    if (rule.seen) continue;
    throw Error(ErrorCode::NotFound, fmt::format("the input has no feature named {}", quote(name)),
                "check --select, --drop and --rename");
  }
}

}  // namespace tfkeep::records
