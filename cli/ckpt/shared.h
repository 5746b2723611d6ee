#pragma once

// What several of the checkpoint verbs take or print.

#include <tfkeep/statistics.h>
#include <tfkeep/tensor_catalog.h>
#include <tfkeep/tensor_files.h>

#include <charconv>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/paths.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::ckpt {

inline constexpr const char* checkpoint_help =
    "A prefix, file or folder: TensorFlow's, Keras's, PyTorch's, safetensors or .npz";

/// open_tensors(), passing on its notes.
std::shared_ptr<const TensorSource> open_checkpoint(const Path& path);

/// Likewise for a verb that only looks, and so can do with a part of a set.
PresentTensors open_present(const Path& path);

void add_filter_options(Command& verb, NameFilter& filter);

/// Parses "1,2,4". `usage` starts the error.
template <class Number>
std::vector<Number> parse_numbers(std::string_view text, const char* usage) {
  std::vector<Number> numbers;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find(',', at), text.size());
    const auto [stop, fault] =
        std::from_chars(&text[at], text.data() + end, numbers.emplace_back());
    if (fault != std::errc{} || stop != text.data() + end)
      throw Error(ErrorCode::InvalidArgument, usage + (", not " + quote(text)));
  }
  return numbers;
}

struct OutputArguments {
  Path path;
  bool force = false;
  std::uint64_t shards = 1;
  std::optional<std::string> shard_size;
};
void add_output_options(Command& verb, OutputArguments& output, Command::Need need);

/// Saves with a progress bar, and says on stderr what was written.
void save_output(const std::shared_ptr<const TensorSource>& tensors, const OutputArguments& output,
                 bool dry_run = false);

/// "float32 [2, 3]".
std::string type_text(const TensorInfo& tensor);
/// A few digits, or "-" for NaN, which stands for no value.
std::string figure(double value);

/// Each writes fields of an object that the caller has begun.
void write_tensor_fields(formats::JsonWriter& json, const TensorInfo& tensor);
void write_statistics_fields(formats::JsonWriter& json, const Statistics& statistics);
void write_error_fields(formats::JsonWriter& json, const Error& error);
void write_unreadable(formats::JsonWriter& json, const std::vector<Damage>& damage);

/// Throws the first fault, if any, with a count of the others.
void require_no_damage(const std::vector<Damage>& damage);

}  // namespace tfkeep::cli::ckpt
