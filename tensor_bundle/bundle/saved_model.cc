#include "tensor_bundle/bundle/saved_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "base/text.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/bundle_index.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep::tensor_bundle {
namespace {

constexpr const char* binary_program = "saved_model.pb";
constexpr const char* text_program = "saved_model.pbtxt";

/// In text, only the brace that closes a graph starts a line.
bool is_whole_text(const File& file, std::uint64_t size) {
  constexpr std::uint64_t tail_size = 64;
  std::string tail(std::min(size, tail_size), '\0');
  file.read_exactly(size - tail.size(), std::as_writable_bytes(std::span(tail)));
  tail.erase(tail.find_last_not_of(" \r\n") + 1);
  return tail.ends_with("\n}");
}

}  // namespace

bool is_saved_model(const Path& folder) {
  return storage::is_file(folder / binary_program) || storage::is_file(folder / text_program);
}

bool is_saved_model_bundle(const Path& prefix) {
  const Path model = storage::folder_of(prefix) / "..";
  return prefix.filename() == "variables" && is_saved_model(model) &&
         storage::is_file(index_path(prefix)) &&
         storage::status_of(model / "variables").id ==
             storage::status_of(storage::folder_of(prefix)).id;
}

Path program_of(const Path& path) {
  if (storage::is_file(path) || !is_saved_model(path)) return path;
  return path / (storage::is_file(path / binary_program) ? binary_program : text_program);
}

Error broken_program(ErrorCode code, const Path& program, std::uint64_t offset) {
  return {code, Location{program, offset},
          code == ErrorCode::Truncated && offset == 0
              ? "the file is empty"
              : "the SavedModel's graph is cut short or damaged",
          "copy the file again, or export the model again"};
}

std::optional<std::vector<TaggedGraph>> check_saved_program(const Path& path) {
  const Path program = program_of(path);
  const bool binary = program.filename() == binary_program;
  if ((!binary && program.filename() != text_program) || !storage::is_file(program))
    return std::nullopt;
  if (binary) return read_signatures(program);
  const auto file = storage::open_file(program);
  const std::uint64_t size = file->size().value_or(0);
  if (!is_whole_text(*file, size)) throw broken_program(ErrorCode::Truncated, program, size);
  return std::nullopt;
}

void require_saved_model_still_loads(const Path& prefix, const std::vector<TensorInfo>& tensors) {
  if (!is_saved_model_bundle(prefix)) return;
  BundleIndex old;
  try {
    old = BundleIndex::read(index_path(prefix));
  } catch (const Error& error) {
    if (is_system_failure(error)) throw;
    return;  // It does not load now, and this write may be its repair.
  }
  for (const TensorInfo& needed : old.tensors) {
    const auto given = std::ranges::lower_bound(tensors, needed.name, {}, &TensorInfo::name);
    if (given != tensors.end() && given->name == needed.name && given->dtype == needed.dtype &&
        given->shape == needed.shape)
      continue;
    throw Error(
        ErrorCode::InvalidArgument, Location{prefix},
        fmt::format("this SavedModel would no longer load: its graph needs tensor {} as {} {}",
                    quote(needed.name), needed.stored_dtype(), needed.shape.to_string()),
        "write the checkpoint elsewhere, or export the model again from TensorFlow");
  }
}

}  // namespace tfkeep::tensor_bundle
