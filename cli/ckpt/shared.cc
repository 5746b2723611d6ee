#include "cli/ckpt/shared.h"

#include <fmt/core.h>

#include <cmath>

#include "base/tensor/shard_plan.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/values.h"

namespace tfkeep::cli::ckpt {

PresentTensors open_present(const Path& path) {
  PresentTensors opened = open_present_tensors(path);
  for (const std::string& line : opened.source->origin().notes) note(line);
  return opened;
}

std::shared_ptr<const TensorSource> open_checkpoint(const Path& path) {
  auto [source, missing] = open_present(path);
  if (missing) throw Error(*missing);
  return source;
}

void add_filter_options(Command& verb, NameFilter& filter) {
  verb.option("--include", "PATTERN", &filter.include,
              "Only tensors with this in their name, as whole parts; * is any text. Repeatable");
  verb.option("--exclude", "PATTERN", &filter.exclude, "Not those. Repeatable");
}

void add_output_options(Command& verb, OutputArguments& output, Command::Need need) {
  verb.output_options(output.path, output.force,
                      "NAME.safetensors, .npz, .weights.h5 or .keras, a model's FOLDER/, or the "
                      "prefix of a TensorFlow checkpoint",
                      need);
  verb.option("--shards", "N", &output.shards, "Write this many files of about equal size");
  verb.option("--shard-size", "SIZE", &output.shard_size,
              "Write files of at most this size, such as 2GB");
}

void save_output(const std::shared_ptr<const TensorSource>& tensors, const OutputArguments& output,
                 bool dry_run) {
  if (output.shard_size && output.shards != 1) {
    throw Error(ErrorCode::InvalidArgument, "--shards and --shard-size exclude each other");
  }
  ProgressBar bar(dry_run ? "checking" : "writing");
  const TensorFileOptions options{
      .replace = output.force,
      .shard_count = output.shards,
      .max_shard_size = output.shard_size ? parse_byte_size(*output.shard_size, "--shard-size") : 0,
      .dry_run = dry_run,
      .progress = bar.callback()};
  for (const std::string& line : save_tensors(tensors, output.path, options)) note(line);
  note(fmt::format("{} {} ({}){}", dry_run ? "would write" : "wrote",
                   counted(tensors->tensors().size(), "tensor"),
                   byte_size(total_bytes(group_of(tensors->tensors()))),
                   output.path.empty() ? "" : " to " + output.path.native()));
}

std::string type_text(const TensorInfo& tensor) {
  return fmt::format("{} {}", tensor.stored_dtype(), tensor.shape.to_string());
}

std::string figure(double value) {
  if (std::isnan(value)) return "-";
  const bool whole = value == std::trunc(value) && std::abs(value) < 1e9;
  return whole ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

void write_tensor_fields(formats::JsonWriter& json, const TensorInfo& tensor) {
  json.field("name", tensor.name).field("dtype", tensor.stored_dtype());
  json.key("shape").array(tensor.shape.sizes()).field("bytes", tensor.bytes);
}

void write_statistics_fields(formats::JsonWriter& json, const Statistics& statistics) {
  json.field("elements", statistics.element_count)
      .field("nan", statistics.nan)
      .field("infinite", statistics.infinite());
  json.field("negative_infinity", statistics.negative_infinity)
      .field("positive_infinity", statistics.positive_infinity);
  json.field("negative", statistics.negative)
      .field("zero", statistics.zero)
      .field("positive", statistics.positive);
  const std::pair<const char*, double> of_finite[] = {{"min", statistics.min},
                                                      {"max", statistics.max},
                                                      {"mean", statistics.mean},
                                                      {"variance", statistics.variance()},
                                                      {"norm", statistics.norm()}};
  for (const auto& [name, value] : of_finite)
    statistics.finite() > 0 ? json.field(name, value) : json.key(name).null();
}

void write_error_fields(formats::JsonWriter& json, const Error& error) {
  json.field("file", error.path().native());
  error.offset() ? json.field("offset", *error.offset()) : json.key("offset").null();
  json.field("cause", error.cause());
}

void write_unreadable(formats::JsonWriter& json, const std::vector<Damage>& damage) {
  json.key("unreadable").begin_array();
  for (const auto& [tensor, error] : damage) {
    write_error_fields(json.begin_object().field("name", tensor), error);
    json.end_object();
  }
  json.end_array();
}

void require_no_damage(const std::vector<Damage>& damage) {
  if (damage.empty()) return;
  const Error& first = damage[0].error;
  if (damage.size() == 1) throw Error(first);
  throw Error(first.code(), Location{first.path(), first.offset()},
              fmt::format("{}, and {} cannot be read either", first.cause(),
                          counted(damage.size() - 1, "other tensor")),
              first.remedy());
}

}  // namespace tfkeep::cli::ckpt
