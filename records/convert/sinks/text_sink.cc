
#include <cmath>
#include <deque>

#include "base/text.h"
#include "formats/compression/deflater.h"
#include "formats/compression/ordered_jobs.h"
#include "formats/text/csv/csv_writer.h"
#include "records/convert/sinks/sink.h"
#include "records/example/decoder.h"
#include "records/example/feature_json.h"

namespace tfkeep::records {
namespace {

constexpr std::size_t piece_size = std::size_t{1} << 20;

/// One name of the schema, whatever its kinds.
struct Field {
  std::string name;
  std::string json_key;
  JsonForm form;
};

std::vector<Field> fields_of(const DatasetSchema& schema) {
  std::vector<Field> fields;
  FeatureKind kind = FeatureKind::None;
  for (const FeatureSchema& feature : schema.features) {
    const bool is_repeat = !fields.empty() && fields.back().name == feature.name;
    if (!is_repeat)
      formats::JsonWriter(fields.emplace_back(Field{feature.name}).json_key).key(feature.name);
    // Rows without a kind are tagged anyway, and come first.
    const bool varies =
        is_repeat && (kind != FeatureKind::None || fields.back().form == JsonForm::Tagged);
    const JsonForm plain = feature.is_scalar() ? JsonForm::Scalar : JsonForm::List;
    fields.back().form = varies ? JsonForm::Tagged : plain;
    kind = feature.kind;
  }
  return fields;
}

/// Turns one piece after another into lines, and keeps its memory between them.
class Renderer {
 public:
  Renderer(const std::vector<Field>& fields, const SinkContext& context)
      : fields_(fields), format_(context.format), csv_(out_, context.options.raw_csv) {}

  void render() {
    out_.clear();
    decoder_.decode(piece.block(), {}, [&](const Batch& batch) {
      match_columns(batch);
      for (std::size_t row = 0; row < batch.rows; ++row) {
        if (format_ == DatasetFormat::Csv) {
          add_csv_row(row);
        } else {
          add_json_row(row);
        }
      }
    });
  }
  [[nodiscard]] Bytes text() const { return bytes_of(out_); }
  /// In all its pieces.
  [[nodiscard]] std::uint64_t guarded_cells() const { return csv_.guarded_cells(); }

  FrameBuffer piece;

 private:
  using Match = std::pair<const Field*, const Column*>;

  void match_columns(const Batch& batch) {
    matches_.clear();
    field_of_column_.resize(batch.columns.size());
    for (std::size_t index = 0; index < batch.columns.size(); ++index) {
      const Column& column = batch.columns[index];
      if (column.rows.present_count() == 0) continue;
      const Field*& field = field_of_column_[index];
      if (field == nullptr || field->name != column.name) {
        const auto found = std::ranges::lower_bound(fields_, column.name, {}, &Field::name);
        if (found == fields_.end() || found->name != column.name) throw changed_input();
        field = &*found;
      }
      matches_.emplace_back(field, &column);
    }
    if (!std::ranges::is_sorted(matches_)) std::ranges::stable_sort(matches_);
  }

  void add_json_row(std::size_t row) {
    out_ += format_ == DatasetFormat::JsonArray ? ",\n{" : "{";
    const Field* last = nullptr;
    for (const auto& [field, column] : matches_) {
      if (!column->rows.has(row)) continue;
      if (std::exchange(last, field) != nullptr) out_ += ',';
      out_ += field->json_key;
      formats::JsonWriter json(out_);
      write_feature_json(json, *column, row, field->form);
    }
    out_ += format_ == DatasetFormat::JsonArray ? "}" : "}\n";
  }

  void add_csv_row(std::size_t row) {
    const Field* next = fields_.data();
    for (const auto& [field, column] : matches_) {
      if (!column->rows.has(row)) continue;
      for (; next < field; ++next) csv_.missing();
      add_csv_cell(*column, row, next++->form);
    }
    for (; next < fields_.data() + fields_.size(); ++next) csv_.missing();
    csv_.end_row();
  }

  void add_csv_cell(const Column& column, std::size_t row, JsonForm form) {
    const std::size_t at = column.rows.start(row);
    const FeatureKind kind = form == JsonForm::Scalar ? column.kind : FeatureKind::None;
    if (kind == FeatureKind::Int64) {
      csv_.number(column.int64s[at]);
    } else if (kind == FeatureKind::Float &&
               column.floats[at] - std::trunc(column.floats[at]) != 0) {
      csv_.number(column.floats[at]);
    } else if (kind == FeatureKind::Bytes && is_utf8(column.bytes(at))) {
      csv_.text(column.bytes(at));
    } else {
      // A whole float comes this way for its point, which keeps it a float when it is read again.
      cell_.clear();
      formats::JsonWriter json(cell_);
      write_feature_json(json, column, row, form);
      if (kind == FeatureKind::Float) {
        csv_.encoded(cell_);
      } else {
        csv_.text(cell_);
      }
    }
  }

  const std::vector<Field>& fields_;
  DatasetFormat format_;
  std::string out_;
  std::string cell_;
  formats::CsvWriter csv_;
  SliceDecoder decoder_;
  std::vector<const Field*> field_of_column_;  ///< In the last batch.
  std::vector<Match> matches_;
};

class TextSink final : public Sink {
 public:
  TextSink(storage::OutputFile& file, SinkContext& context)
      : context_(context),
        fields_(fields_of(context.schema)),
        output_(file, context.compression, context.options.write.level) {
    std::string start = context.format == DatasetFormat::JsonArray ? "[" : "";
    if (context.format == DatasetFormat::Csv && !fields_.empty()) {
      formats::CsvWriter header(start, context.options.raw_csv);
      for (const Field& field : fields_) header.text(field.name);
      context.guarded_cells += header.end_row().guarded_cells();
    }
    output_.append(bytes_of(start));
  }

  void append(const RecordBlock& block) override { pieces_.append(block); }

  void finish() override {
    pieces_.flush();
    jobs_.finish();
    for (const Renderer& renderer : renderers_) context_.guarded_cells += renderer.guarded_cells();
    if (context_.format == DatasetFormat::JsonArray) output_.append(bytes_of("\n]\n"));
    output_.finish();
  }

 private:
  void start(FrameBuffer& piece) {
    if (idle_.empty()) idle_.push_back(&renderers_.emplace_back(fields_, context_));
    Renderer* const renderer = idle_.back();
    idle_.pop_back();
    std::swap(renderer->piece, piece);
    jobs_.start([renderer] {
      renderer->render();
      return renderer;
    });
  }

  void write(Renderer* renderer) {
    const bool drops_comma =
        std::exchange(is_first_, false) && context_.format == DatasetFormat::JsonArray;
    output_.append(renderer->text().subspan(drops_comma ? 1 : 0));
    idle_.push_back(renderer);
  }

  SinkContext& context_;
  std::vector<Field> fields_;
  formats::Deflater output_;
  bool is_first_ = true;
  std::deque<Renderer> renderers_;
  std::vector<Renderer*> idle_;
  formats::OrderedJobs<Renderer*> jobs_{6, std::bind_front(&TextSink::write, this)};
  PieceCutter pieces_{piece_size, context_.format == DatasetFormat::Csv ? fields_.size() : 0,
                      std::bind_front(&TextSink::start, this)};
};

}  // namespace

std::unique_ptr<Sink> text_sink(storage::OutputFile& file, SinkContext& context) {
  return std::make_unique<TextSink>(file, context);
}

void check_text_schema(const SinkContext& context, std::vector<std::string>& notes) {
  require_one_column_each(context.schema, /*allow_kinds=*/true);
  if (context.format != DatasetFormat::Csv) return;
  const std::vector<Field> fields = fields_of(context.schema);
  const auto lists = std::ranges::count_if(
      fields, [](const Field& field) { return field.form != JsonForm::Scalar; });
  if (lists != 0 || !std::ranges::all_of(context.schema.features, &FeatureSchema::is_text)) {
    notes.emplace_back(
        "lists and binary values were written as JSON inside their cells; only a .jsonl output "
        "converts back exactly");
  }
}

}  // namespace tfkeep::records
