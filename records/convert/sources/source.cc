#include "records/convert/sources/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/resolver/dataset_files.h"

namespace tfkeep::records {
namespace {

class RecordSource final : public Source {
 public:
  RecordSource(Dataset files, const Progress& progress)
      : files_(std::move(files)), progress_(progress) {}

  bool read(const Receiver& receiver) override {
    const auto with_path = [&](const Receiver::Visitor& visit) {
      return [&](const RecordBlock& block, std::size_t worker, std::size_t file) {
        visit(block, worker, files_.files()[file]);
      };
    };
    files_.read_blocks(with_path(receiver.transform), with_path(receiver.consume), progress_);
    return true;
  }
  [[nodiscard]] bool can_stop_early() const override { return true; }

 private:
  Dataset files_;
  const Progress& progress_;
};

/// The arrays' three formats may be mixed, and an empty file goes with any other.
formats::FormatKind common_format(const Dataset& files) {
  formats::FormatKind common = formats::FormatKind::Empty;
  std::string_view common_name;
  for (std::size_t index = 0; index < files.files().size(); ++index) {
    files.will_read(index, /*bytes_each=*/1);
    const std::shared_ptr<File> file = files.open_file(index);
    const formats::FileFormat& format = formats::format_of(file);
    if (format.holds_no_rows()) throw format.refusal(file->path());
    formats::FormatKind kind = format.kind;
    if (kind == formats::FormatKind::Npz || kind == formats::FormatKind::Idx)
      kind = formats::FormatKind::Npy;
    if (kind == formats::FormatKind::Unknown ||
        (kind == formats::FormatKind::Empty &&
         formats::kind_by_name(file->path()) == formats::FormatKind::Records)) {
      kind = formats::FormatKind::Records;  // Its reader tells damage from another format.
    }
    if (kind == formats::FormatKind::Empty) {
      if (files.files().size() > 1) continue;
      throw Error(ErrorCode::WrongKind, Location{file->path()}, "the file is empty",
                  "check that it was saved whole");
    }
    if (common != formats::FormatKind::Empty && kind != common) {
      throw Error(ErrorCode::WrongKind, Location{file->path()},
                  fmt::format("this seems to be {}, but the input before it is {}", format.name,
                              common_name),
                  "convert each format on its own, then merge the results");
    }
    common = kind;
    common_name = format.name;
  }
  return common;
}

void refuse_types(const ConvertRecordsOptions& options) {
  if (options.types.empty() && options.float64_columns.empty()) return;
  throw Error(ErrorCode::InvalidArgument,
              "--type is for tables and arrays, and these inputs have their kinds",
              "leave it out, or go through JSON Lines");
}

/// Named files keep their order, but a shell puts "p10" before "p2".
void note_shell_order(const std::vector<Path>& inputs, std::vector<std::string>& notes) {
  const auto found = std::ranges::adjacent_find(inputs, [](const Path& first, const Path& second) {
    return first < second && precedes_by_number(second.native(), first.native()) &&
           formats::series_name(first) == formats::series_name(second);
  });
  if (found == inputs.end()) return;
  notes.push_back(fmt::format(
      "read {} before {}, as they were named; a folder or a quoted pattern goes by their numbers",
      quote(found[0].native()), quote(found[1].native())));
}

std::unique_ptr<Source> source_of_files(const Dataset& files, SourceContext context) {
  switch (common_format(files)) {
    case formats::FormatKind::Csv:
      return csv_source(files, context);
    case formats::FormatKind::Json:
      return json_source(files, context);
    case formats::FormatKind::Parquet:
      return parquet_source(files, context);
    case formats::FormatKind::Npy:
      return array_source(files, context);
    case formats::FormatKind::Image:
      refuse_types(context.options);
      if (auto images = image_folder_source(files.files(), context)) return images;
      throw Error(ErrorCode::Unsupported, Location{files.files()[0]},
                  "an image is read only from a file named like one",
                  "end its name in .jpg or .png");
    default:
      refuse_types(context.options);
      return std::make_unique<RecordSource>(files, context.options.progress);
  }
}

}  // namespace

std::unique_ptr<Source> open_source(const std::vector<Path>& inputs, SourceContext context,
                                    std::vector<std::string>& notes) {
  const ConvertRecordsOptions& options = context.options;
  if (auto images = options.image_column.empty() ? image_folder_source(inputs, context) : nullptr) {
    refuse_types(options);
    return images;
  }
  const Dataset files = Dataset(inputs, {.split = options.from_split}).spooled();
  notes.insert(notes.end(), files.notices().begin(), files.notices().end());
  note_shell_order(inputs, notes);
  context.is_from_folder =
      std::ranges::any_of(inputs, [](const Path& name) { return storage::is_folder(name); });
  if (options.image_column.empty()) return source_of_files(files, context);
  static const FeatureFilter keep_all;  // The column of names is needed even if it is dropped.
  return image_table_source(
      source_of_files(files, {options, keep_all, context.is_from_folder}),
      options.image_root.empty() ? storage::folder_of(files.files()[0]) : options.image_root,
      context);
}

void SkippedRows::add(const Error& first, std::uint64_t count) {
  if (!allowed_) {
    throw Error(first.code(), Location{first.path(), first.offset()}, first.cause(),
                first.remedy() + ", or leave out bad rows with --skip-bad-rows");
  }
  if (count_ == 0) first_ = first.path().string() + ": " + first.cause();
  count_ += count;
}

void SkippedRows::describe(ConvertRecordsReport& report) const {
  if (count_ == 0) return;
  report.skipped_rows += count_;
  report.notices.push_back(
      fmt::format("skipped {}, the first at {}", counted(count_, "bad row"), first_));
}

}  // namespace tfkeep::records
