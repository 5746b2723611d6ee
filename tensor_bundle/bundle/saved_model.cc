#include "tensor_bundle/bundle/saved_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>
#include <string>

#include "base/text.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/bundle_index.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep::tensor_bundle {
namespace {

constexpr const char* binary_program = "saved_model.pb";
constexpr const char* text_program = "saved_model.pbtxt";

std::string read_up_to(const File& file, std::uint64_t offset, std::size_t count) {
  std::string text(count, '\0');
  text.resize(file.read_at(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

/// A protobuf message of a version number and one or more graphs, which fill the file exactly.
bool is_whole_message(const File& file, std::uint64_t size) {
  constexpr std::uint64_t version_tag = 1 << 3;
  constexpr std::uint64_t graph_tag = 2 << 3 | 2;
  bool has_graph = false;
  for (std::uint64_t offset = 0; offset < size;) {
    const std::string head =
        read_up_to(file, offset, std::size_t{2} * protozero::max_varint_length);
    const char* next = head.data();
    try {
      const std::uint64_t tag = protozero::decode_varint(&next, head.data() + head.size());
      const std::uint64_t value = protozero::decode_varint(&next, head.data() + head.size());
      offset += static_cast<std::uint64_t>(next - head.data());
      if (tag == version_tag) continue;
      if (tag != graph_tag || value > size - offset) return false;
      has_graph = true;
      offset += value;
    } catch (const protozero::exception&) {
      return false;
    }
  }
  return has_graph;
}

/// In text, only the brace that closes a graph starts a line.
bool is_whole_text(const File& file, std::uint64_t size) {
  constexpr std::uint64_t tail_size = 64;
  std::string tail = read_up_to(file, size - std::min(size, tail_size), tail_size);
  tail.erase(tail.find_last_not_of(" \r\n") + 1);
  return tail.ends_with("\n}");
}

}  // namespace

bool is_saved_model(const Path& folder) {
  return storage::is_file(folder / binary_program) || storage::is_file(folder / text_program);
}

void check_saved_program(const Path& path) {
  Path program = path;
  if (!storage::is_file(path) && is_saved_model(path))
    program /= storage::is_file(path / binary_program) ? binary_program : text_program;
  const bool binary = program.filename() == binary_program;
  if ((!binary && program.filename() != text_program) || !storage::is_file(program)) return;
  const auto file = storage::open_file(program);
  const std::uint64_t size = file->size().value_or(0);
  if (binary ? is_whole_message(*file, size) : is_whole_text(*file, size)) return;
  throw Error(ErrorCode::Truncated, Location{program, size},
              size == 0 ? "the file is empty" : "the SavedModel's graph is cut short or damaged",
              "copy the file again, or export the model again");
}

void require_saved_model_still_loads(const Path& prefix, const std::vector<TensorInfo>& tensors) {
  const Path model = storage::folder_of(prefix) / "..";
  if (prefix.filename() != "variables" || !is_saved_model(model) ||
      !storage::is_file(index_path(prefix)) ||
      storage::status_of(model / "variables").id !=
          storage::status_of(storage::folder_of(prefix)).id)
    return;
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
