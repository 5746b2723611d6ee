#include "events/tools/table_rows.h"

#include <algorithm>
#include <deque>

#include "base/name_numbers.h"
#include "base/text.h"
#include "formats/text/cell_text.h"
#include "formats/text/csv/csv_reader.h"
#include "formats/text/json/json_reader.h"
#include "formats/text/json/json_start.h"

namespace tfkeep::events {
namespace {

/// A pipe whose start can be read twice.
class RewindablePipe final : public File {
 public:
  explicit RewindablePipe(std::shared_ptr<File> pipe)
      : File(pipe->path()), pipe_(std::move(pipe)) {}

  void rewind() { is_rewound_ = true; }

  std::size_t read(MutableBytes target) override {
    if (is_rewound_ && !start_.empty()) {
      const std::size_t count = start_.copy(reinterpret_cast<char*>(target.data()), target.size());
      start_.erase(0, count);
      return count;
    }
    if (has_ended_) return 0;  // A terminal would wait for a second Ctrl-D.
    const std::size_t count = pipe_->read(target);
    has_ended_ = count == 0;
    if (!is_rewound_) start_ += text_of(target.first(count));
    return count;
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return std::nullopt; }
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    return pipe_->read_at(offset, target);
  }
  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t size) const override {
    return pipe_->map(offset, size);
  }

 private:
  std::shared_ptr<File> pipe_;
  std::string start_;
  bool is_rewound_ = false;
  bool has_ended_ = false;
};

/// Also true of JSON Lines below a few other lines, so that those get the blame.
bool holds_json(const std::shared_ptr<File>& file, const std::string& encoding) {
  formats::TextStream text(file, encoding, formats::Pace::Live);
  Buffer buffer;
  std::string start;
  while (formats::trimmed(start).size() < 2 && !text.ended()) {
    const std::span<char> piece = text.next(buffer, 4096);
    start.append(piece.begin(), piece.end());
  }
  return formats::starts_like_json(start) || start.find("\n{\"") != std::string::npos;
}

/// Passes a chunk's sound and bad rows in the order of their lines.
template <class Chunk, class Fill>
void visit_chunk(const Chunk& chunk, const TableVisitor& visitor, Fill fill) {
  std::vector<NamedCell> cells;
  auto bad = chunk.bad_rows().begin();
  for (std::size_t row = 0; row < chunk.rows(); ++row) {
    const std::uint64_t line = chunk.lines()[row];
    while (bad != chunk.bad_rows().end() && bad->line < line) visitor.on_bad_row(*bad++);
    cells.clear();
    fill(row, cells);
    visitor.on_row(cells, line);
  }
  std::for_each(bad, chunk.bad_rows().end(), visitor.on_bad_row);
}

void flatten(const formats::JsonValue& object, const std::string& prefix,
             std::deque<std::string>& names, std::vector<NamedCell>& cells) {
  using Type = formats::JsonValue::Type;
  for (const formats::JsonValue& member : object) {
    const std::string_view name =
        prefix.empty() ? member.key : names.emplace_back(prefix + std::string(member.key));
    if (member.type == Type::Object) {
      flatten(member, std::string(name) + '/', names, cells);
    } else {
      cells.push_back({name, member.type == Type::Array ? "[...]" : member.text,
                       member.type == Type::String || member.type == Type::CutString});
    }
  }
}

}  // namespace

std::vector<std::string> read_table_rows(std::shared_ptr<File> file, const LogTableOptions& options,
                                         const TableVisitor& visitor) {
  const auto pipe = file->size() ? nullptr : std::make_shared<RewindablePipe>(file);
  if (pipe) file = pipe;
  const bool is_json = options.is_json || holds_json(file, options.encoding);
  if (pipe) pipe->rewind();

  if (is_json) {
    formats::JsonReader reader(file, options.encoding, formats::Pace::Live);
    std::deque<std::string> names;
    for (formats::JsonChunk chunk; reader.read(chunk);) {
      reader.split(chunk);
      visit_chunk(chunk, visitor, [&](std::size_t row, std::vector<NamedCell>& cells) {
        names.clear();
        flatten(chunk.row(row), "", names, cells);
      });
    }
    return {};
  }
  formats::CsvReader reader(file, options.csv, options.encoding, decimal_mark_in(options),
                            formats::Pace::Live);
  const std::vector<std::string>& names = reader.layout().names;
  visitor.on_layout(reader.layout());
  std::uint64_t blank_rows = 0;
  for (formats::CsvChunk chunk; reader.read(chunk);) {
    reader.split(chunk);
    blank_rows += chunk.blank_rows();
    visit_chunk(chunk, visitor, [&](std::size_t row, std::vector<NamedCell>& cells) {
      for (std::size_t i = 0; i < names.size(); ++i)
        cells.push_back({names[i], chunk.cell(row, i)});
    });
  }
  std::vector<std::string> notes;
  if (const std::size_t titles = reader.layout().title_rows; titles != 0)
    notes.push_back("skipped " + counted(titles, "row") + " above the header");
  if (blank_rows != 0) notes.push_back("skipped " + counted(blank_rows, "blank row"));
  return notes;
}

std::vector<std::string> list_json_keys(const std::shared_ptr<File>& file,
                                        const LogTableOptions& options) {
  std::vector<std::string> keys;
  if (!options.is_json && !holds_json(file, options.encoding)) return keys;
  NameNumbers seen;
  const auto on_row = [&](std::span<const NamedCell> cells, std::uint64_t) {
    for (const NamedCell& cell : cells) {
      if (seen.number_of(cell.name) == keys.size()) keys.emplace_back(cell.name);
    }
  };
  read_table_rows(file, options, {{}, on_row, [](const formats::BadRow&) {}});
  return keys;
}

std::optional<char> decimal_mark_in(const LogTableOptions& options) {
  if (options.decimal_comma) return ',';
  return options.decimal_point ? std::optional('.') : std::nullopt;
}

}  // namespace tfkeep::events
