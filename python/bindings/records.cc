#include <tfkeep/arrow.h>
#include <tfkeep/dataset_schema.h>
#include <tfkeep/record_index.h>

#include "base/text.h"
#include "python/bindings/bindings.h"
#include "records/batch/arrow_abi.h"
#include "records/dataset/shard_job.h"
#include "storage/shard_names.h"
#include "storage/store.h"

namespace tfkeep::python {
namespace {

using Bytes = std::span<const std::byte>;

FeatureKind feature_kind_named(std::string_view name) {
  for (const FeatureKind kind : {FeatureKind::Bytes, FeatureKind::Float, FeatureKind::Int64}) {
    if (name == kind_name(kind)) return kind;
  }
  throw Error(ErrorCode::InvalidArgument,
              "a feature is int64, float or bytes, not " + std::string(name));
}

Compression compression_named(std::string_view name) {
  for (const Compression each : {Compression::None, Compression::Gzip, Compression::Zlib}) {
    if (name == compression_name(each)) return each;
  }
  throw Error(ErrorCode::InvalidArgument,
              "compression is none, gzip or zlib, not " + std::string(name));
}

DatasetFormat format_named(std::string_view name) {
  const auto* const found = std::ranges::find(dataset_format_names, name);
  if (found != std::end(dataset_format_names))
    return static_cast<DatasetFormat>(found - dataset_format_names);
  throw Error(ErrorCode::InvalidArgument,
              "a format is tfrecord, jsonl, json, csv or parquet, not " + std::string(name));
}

Feature feature_of(const Tensor& tensor) {
  const auto list = [](auto values) { return std::vector(values.begin(), values.end()); };
  if (tensor.holds_strings()) return list(tensor.strings());
  if (tensor.dtype() == DType::Int64) return list(tensor.values<std::int64_t>());
  return list(tensor.values<float>());
}

/// Specs cross as dicts with FeatureSpec's fields.
ParseSpec spec_of(const std::vector<nb::dict>& entries) {
  ParseSpec spec;
  for (const nb::dict& entry : entries) {
    const nb::object fill = entry["default_value"];
    spec.push_back({nb::cast<std::string>(entry["name"]),
                    feature_kind_named(nb::cast<std::string>(entry["kind"])),
                    static_cast<FeatureSpec::Length>(nb::cast<int>(entry["length"])),
                    Shape(nb::cast<std::vector<std::int64_t>>(entry["shape"])),
                    fill.is_none() ? Feature() : feature_of(to_read(fill)),
                    nb::cast<bool>(entry["is_feature_list"]),
                    nb::cast<bool>(entry["allow_missing"]), nb::cast<bool>(entry["is_text"])});
  }
  return spec;
}

template <class Struct>
Struct& add_capsule(nb::list& capsules, const char* name) {
  auto* const owner = new records::ArrowOwner<Struct>;
  capsules.append(nb::capsule(static_cast<Struct*>(owner), name, [](void* held) noexcept {
    delete static_cast<records::ArrowOwner<Struct>*>(static_cast<Struct*>(held));
  }));
  return *owner;
}

struct ParsedBatch {
  /// Python takes a Feature without a kind as missing, as parse_example does, and so has one column
  /// for a name.
  static ParsedBatch of(Batch batch, std::shared_ptr<const ParseSpec> spec) {
    std::erase_if(batch.columns,
                  [](const Column& column) { return column.kind == FeatureKind::None; });
    return {std::make_shared<Batch>(std::move(batch)), std::move(spec)};
  }

  std::shared_ptr<const Batch> batch;
  std::shared_ptr<const ParseSpec> spec;

  template <class Value>
  [[nodiscard]] Tensor view(const Array<Value>& values) const {
    return Tensor::view_of_bytes(dtype_of<Value>(), {std::ssize(values)},
                                 std::as_bytes(std::span(values)), batch);
  }
  [[nodiscard]] FeatureSpec spec_at(const Column& column) const {
    if (!spec->empty()) return (*spec)[static_cast<std::size_t>(&column - batch->columns.data())];
    // Padding would pass for a value, such as class 0.
    if (column.rows.present_count() != column.rows.size()) {
      throw Error(ErrorCode::WrongKind,
                  "feature " + quote(column.name) + " is missing from some records",
                  "give it a default in `features`, or read it with ragged()");
    }
    return {.name = column.name,
            .kind = column.kind,
            .length = FeatureSpec::Length::Any,
            .is_feature_list = column.is_feature_list};
  }
  /// The values, then the offsets of each level of lists, outermost first.
  [[nodiscard]] std::vector<Tensor> ragged(std::string_view name) const {
    const Column& column = batch->at(name);
    std::vector<Tensor> parts{
        column.kind == FeatureKind::Int64 ? view(column.int64s) : view(column.floats),
        view(column.rows.offsets)};
    if (column.is_feature_list) parts.push_back(view(column.steps.offsets));
    if (column.kind == FeatureKind::Bytes) {
      Strings strings;
      for (std::size_t at = 0; at < column.value_count(); ++at)
        strings.emplace_back(column.bytes(at));
      parts[0] = Tensor::of_strings(std::move(strings));
    }
    return parts;
  }
};

struct BatchReader {
  std::shared_ptr<ExampleReader> reader;
  std::shared_ptr<const ParseSpec> spec;
};

void bind_examples(nb::module_& module) {
  nb::class_<ParsedBatch>(module, "Batch")
      .def("rows", [](const ParsedBatch& parsed) { return parsed.batch->rows; })
      .def("names",
           [](const ParsedBatch& parsed) {
             Strings names;
             for (const Column& column : parsed.batch->columns) names.push_back(column.name);
             return names;
           })
      .def("dense",
           [](const ParsedBatch& parsed, std::string_view name) {
             const Column& column = parsed.batch->at(name);
             return computing([&] { return to_dense(column, parsed.spec_at(column)); });
           })
      .def("ragged", &ParsedBatch::ragged)
      .def("to_arrow", [](const ParsedBatch& parsed) {
        nb::list capsules;
        auto& schema = add_capsule<ArrowSchema>(capsules, "arrow_schema");
        export_batch(parsed.batch, *parsed.spec, schema,
                     add_capsule<ArrowArray>(capsules, "arrow_array"));
        return capsules;
      });

  nb::class_<BatchReader>(module, "BatchReader")
      .def("__init__",
           [](BatchReader* self, const Dataset& dataset, std::size_t batch_size,
              const std::vector<nb::dict>& entries) {
             const auto spec = std::make_shared<ParseSpec>(spec_of(entries));
             new (self) BatchReader{
                 std::make_shared<ExampleReader>(dataset, BatchOptions{batch_size, *spec}), spec};
           })
      .def("next",
           [](const BatchReader& reader) -> std::optional<ParsedBatch> {
             std::optional<Batch> batch = blocking([&] { return reader.reader->next(); });
             if (!batch) return std::nullopt;
             return ParsedBatch::of(std::move(*batch), reader.spec);
           })
      .def("to_arrow", [](const BatchReader& reader) {
        nb::list capsules;
        export_batches(
            [reader] {
              CtrlC::throw_if_pending();
              return reader.reader->next();
            },
            *reader.spec, add_capsule<ArrowArrayStream>(capsules, "arrow_array_stream"));
        return capsules;
      });

  module.def("parse_examples", [](const std::vector<nb::bytes>& records,
                                  const std::vector<nb::dict>& entries) {
    const auto spec = std::make_shared<ParseSpec>(spec_of(entries));
    std::vector<Bytes> payloads(records.size());
    std::ranges::transform(records, payloads.begin(), bytes_in);
    return ParsedBatch::of(computing([&] { return parse_examples(payloads, *spec); }), spec);
  });
}

void bind_datasets(nb::module_& module) {
  using Ranges = std::vector<std::pair<Path, std::pair<std::uint64_t, std::uint64_t>>>;
  nb::class_<Dataset>(module, "Dataset")
      .def_static("named",
                  [](const std::vector<Path>& names, const std::string& split) {
                    Dataset dataset = blocking([&] { return Dataset(names, {.split = split}); });
                    warn(dataset.notices());
                    return dataset;
                  })
      .def_static("splits_of",
                  [](const std::vector<Path>& names) {
                    return blocking([&] { return dataset_splits(names); });
                  })
      .def_static("of_ranges",
                  [](const Ranges& given, Strings versions) {
                    std::vector<FileRange> ranges;
                    versions.resize(given.size());
                    for (const auto& [path, bytes] : given)
                      ranges.push_back({path, bytes.first, bytes.second, versions[ranges.size()]});
                    return blocking([&] { return Dataset::of_ranges(ranges); });
                  })
      .def("split",
           [](const Dataset& dataset, std::size_t count) {
             std::vector<std::pair<Ranges, Strings>> shares;
             for (const std::vector<FileRange>& share :
                  blocking([&] { return dataset.split(count); })) {
               auto& [ranges, versions] = shares.emplace_back();
               for (const FileRange& range : share) {
                 ranges.push_back({range.path, {range.begin, range.end}});
                 versions.push_back(range.version);
               }
             }
             return shares;
           })
      .def("files", &Dataset::files)
      .def("size", &Dataset::size)
      .def("spooled",
           [](const Dataset& dataset) { return blocking([&] { return dataset.spooled(); }); })
      .def("count",
           [](const Dataset& dataset) { return blocking([&] { return count_records(dataset); }); })
      .def(
          "infer",
          [](const Dataset& dataset, std::optional<std::uint64_t> limit,
             const std::optional<Strings>& names) {
            DatasetSchema schema = blocking([&] { return infer_schema(dataset, limit); });
            std::erase_if(schema.features, [&](const FeatureSchema& feature) {
              return names && std::ranges::count(*names, feature.name) == 0;
            });
            nb::list rows;
            for (const FeatureSpec& spec : table_spec_for(schema)) {
              rows.append(nb::make_tuple(
                  spec.name, kind_name(spec.kind), spec.length == FeatureSpec::Length::Fixed,
                  spec.shape.sizes(), spec.is_feature_list, spec.allow_missing, spec.is_text));
            }
            return rows;
          },
          "limit"_a.none(), "names"_a.none());

  nb::class_<IndexedRecords>(module, "IndexedRecords")
      .def_static(
          "open",
          [](const Path& records, const std::optional<Path>& index, const std::string& version) {
            return blocking(
                [&] { return IndexedRecords(records, index.value_or(Path()), version); });
          },
          "records"_a, "index"_a.none(), "version"_a)
      .def("version", &IndexedRecords::version)
      .def("__len__", &IndexedRecords::size)
      .def("read", [](const IndexedRecords& records, std::size_t number) {
        const std::string payload = computing([&] { return records.read(number); });
        return nb::bytes(payload.data(), payload.size());
      });
}

ConvertRecordsOptions convert_options(nb::dict& keywords) {
  ConvertRecordsOptions options{.write = write_options(keywords)};
  Metadata types;
  nb::dict splits;
  take(keywords, "types", types);
  take(keywords, "splits", splits);
  for (const auto& [name, kind] : types) {
    if (kind == "float64") {
      options.float64_columns.insert(name);
    } else {
      options.types[name] = feature_kind_named(kind);
    }
  }
  for (const auto& [name, fraction] : splits) {
    Split& split = options.splits.emplace_back();
    if (!nb::try_cast(name, split.name) || !nb::try_cast(fraction, split.fraction))
      throw nb::type_error("splits maps names to fractions");
  }
  std::optional<std::string> format;
  take(keywords, "format", format);
  if (format) options.format = format_named(*format);
  take(keywords, "from_split", options.from_split);
  take(keywords, "keep_splits", options.keep_splits);
  take(keywords, "delimiter", options.csv.delimiter);
  take(keywords, "header_line", options.csv.header_line);
  take(keywords, "header_rows", options.csv.header_rows);
  take(keywords, "quotes", options.csv.quotes);
  take(keywords, "backslash_escapes", options.csv.backslash_escapes);
  take(keywords, "decimal_mark", options.decimal_mark);
  take(keywords, "encoding", options.encoding);
  take(keywords, "skip_bad_rows", options.skip_bad_rows);
  take(keywords, "image_column", options.image_column);
  take(keywords, "image_root", options.image_root);
  take(keywords, "select", options.select);
  take(keywords, "drop", options.drop);
  take(keywords, "rename", options.rename);
  take(keywords, "skip", options.skip);
  take(keywords, "take", options.take);
  take(keywords, "shards", options.shards);
  take(keywords, "shard_size", options.shard_size);
  take(keywords, "shuffle", options.shuffle);
  take(keywords, "seed", options.seed);
  take(keywords, "raw_csv", options.raw_csv);
  require_all_taken(keywords);
  return options;
}

template <class Inputs>
nb::tuple convert(Inputs& inputs, const Path& output, nb::dict& keywords) {
  const ConvertRecordsOptions options = convert_options(keywords);
  const ConvertRecordsReport report =
      blocking([&] { return convert_records(inputs, output, options); });
  nb::list files;
  for (const ConvertRecordsReport::File& file : report.files) files.append(file.path);
  return nb::make_tuple(report.records, files, report.notices);
}

void bind_record_writing(nb::module_& module) {
  module.def("convert_files", [](const std::vector<Path>& inputs, const Path& output,
                                 nb::dict keywords) { return convert(inputs, output, keywords); });
  module.def("convert_stream", [](nb::handle capsule, const Path& output, nb::dict keywords) {
    auto* const stream =
        static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
    if (stream == nullptr) throw nb::python_error();
    if (stream->release == nullptr) throw nb::value_error("the stream has been read already");
    return convert(*stream, output, keywords);
  });
  module.def("set_of_shard", [](const Path& name) -> std::optional<Path> {
    const auto shard = storage::ShardName::parse_exact(name.native());
    if (!shard) return std::nullopt;
    return shard->stem + shard->suffix;
  });
  module.def("place_of", [](const Path& path) { return path; });
  module.def("names_in", [](const Path& folder) {
    const Strings names = blocking(
        [&] { return storage::is_folder(folder) ? storage::names_in(folder) : Strings(); });
    return std::vector<Path>(names.begin(), names.end());
  });
  module.def("is_file",
             [](const Path& path) { return blocking([&] { return storage::is_file(path); }); });
  nb::class_<records::ShardJob>(module, "ShardJob")
      .def(nb::init<const Path&, const std::string&>())
      .def("new_part", &records::ShardJob::new_part)
      .def("clear", [](const records::ShardJob& job) { blocking([&] { job.clear(); }); });
  module.def("publish_shards",
             [](const std::vector<Path>& finished, const Path& folder, const std::string& stem,
                const std::string& suffix, const std::vector<Path>& old) {
               return blocking([&] { return publish_shards(finished, folder, stem, suffix, old); });
             });
  module.def("repair_records", [](const Path& input, const Path& output, bool replace) {
    const SalvageReport report =
        blocking([&] { return repair_records(input, output, {.replace = replace}); });
    return std::pair(report.records, report.skipped_bytes);
  });
}

}  // namespace

WriteOptions write_options(nb::dict& keywords) {
  WriteOptions options;
  std::optional<std::string> compression;
  take(keywords, "compression", compression);
  take(keywords, "level", options.level);
  take(keywords, "replace", options.replace);
  if (compression) options.compression = compression_named(*compression);
  return options;
}

void bind_records(nb::module_& module) {
  bind_datasets(module);
  bind_examples(module);
  bind_record_writing(module);
}

}  // namespace tfkeep::python
