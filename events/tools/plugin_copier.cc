#include "events/tools/plugin_copier.h"

#include <fmt/core.h>
#include <tfkeep/runtime.h>

#include <algorithm>

#include "base/buffer.h"
#include "events/file_names.h"
#include "events/tools/text_fields.h"
#include "storage/output_file.h"

namespace tfkeep::events {
namespace {

constexpr std::uint64_t largest_config = std::uint64_t{1} << 30;
constexpr std::string_view checkpoint_field = "model_checkpoint_path";
constexpr std::string_view file_fields[] = {"tensor_path", "metadata_path", "bookmarks_path",
                                            "image_path"};

void copy_bytes(const Path& from, storage::OutputFile output) {
  const std::unique_ptr<File> input = storage::open_file(from);
  const std::uint64_t size = input->size().value_or(0);

  const Buffer buffer(std::size_t{256} << 10);
  while (output.size() < size) {
    throw_if_interrupted();
    const MutableBytes piece = buffer.bytes().first(std::min(buffer.size(), size - output.size()));
    input->read_exactly(output.size(), piece);
    output.append(piece);
  }
  output.finish();
}

bool leads_out(const Path& relative) { return relative.empty() || *relative.begin() == ".."; }

/// `path` from `folder`, if it is an absolute path into that; otherwise as it is.
Path relative_if_inside(const Path& path, const Path& folder) {
  if (!path.is_absolute()) return path;
  const Path inner =
      path.lexically_normal().lexically_relative(storage::absolute_path(folder).lexically_normal());
  return leads_out(inner) ? path : inner;
}

}  // namespace

void PluginCopier::copy(const PluginFile& file, std::string_view run) {
  const Path folder = LogFolder::place_of(run);
  if (file.inner_path == projector_config_name) return copy_projector(file, folder);
  Path target = folder / file.inner_path;
  // In merged runs, two traces may have one name, which starts with that of their host.
  if (output_.has(target))
    target.replace_filename(escaped_file_name(file.run) + '-' + target.filename().native());
  copy_bytes(file.path, output_.add(target));
}

void PluginCopier::copy_projector(const PluginFile& file, const Path& folder) {
  const Path source = storage::folder_of(file.path);
  const std::string text = storage::read_file(file.path, largest_config);
  const std::vector<TextField> fields = text_fields(text);
  const auto count = [&](std::string_view name) {
    return std::ranges::count(fields, name, &TextField::name);
  };
  // Without a file of its own, an embedding is a tensor in a checkpoint.
  const bool needs_checkpoint = count("tensor_path") < count("embeddings");
  const bool is_merged = configs_.contains(folder);
  if (is_merged && needs_checkpoint) {
    notes_.push_back(
        fmt::format("{}: left behind, as it needs its own run's checkpoint", file.path.string()));
    return;
  }

  // A later run's embeddings stay apart from the first's, in their files and their names.
  const Path apart = is_merged ? escaped_file_name(file.run) : "";
  std::string& config = configs_[folder];
  if (!config.empty()) config += '\n';
  const char* copied = text.data();
  const auto change = [&](const TextField& field, const std::string& value) {
    if (value == field.value) return;
    config.append(copied, field.literal.data()).append(text_literal(value));
    copied = field.literal.data() + field.literal.size();
  };
  Path checkpoint;
  for (const TextField& field : fields) {
    if (field.value.empty()) continue;
    if (field.name == checkpoint_field) checkpoint = field.value;
    if (field.name == "tensor_name" && is_merged) change(field, file.run + '/' + field.value);
    if (std::ranges::count(file_fields, field.name) == 0) continue;
    const Path path = relative_if_inside(field.value, source);
    if (path.is_absolute()) continue;
    copy_named(source / path, folder / apart / path);
    change(field, apart / path);
  }
  config.append(copied, text.data() + text.size());
  if (needs_checkpoint) copy_checkpoint(source, folder, checkpoint);
}

/// Without a `prefix`, the projector takes the folder's latest.
void PluginCopier::copy_checkpoint(const Path& from, const Path& to, Path prefix) {
  if (const Path state = from / "checkpoint"; prefix.empty() && storage::is_file(state)) {
    const std::string text = storage::read_file(state, largest_config);
    for (const TextField& field : text_fields(text)) {
      if (field.name == checkpoint_field) prefix = relative_if_inside(field.value, from);
    }
    if (prefix.empty()) return;
    const std::string latest =
        fmt::format("{}: {}\n", checkpoint_field, text_literal(prefix.native()));
    if (!output_.has(to / "checkpoint")) output_.add(to / "checkpoint", latest);
  }
  if (prefix.empty() || prefix.is_absolute() || !storage::is_folder(from / prefix.parent_path()))
    return;
  const std::string stem = prefix.filename();
  for (const std::string& name : storage::names_in(from / prefix.parent_path())) {
    if (name == stem || name == stem + ".index" || name.starts_with(stem + ".data-"))
      copy_named(from / prefix.parent_path() / name, to / prefix.parent_path() / name);
  }
}

/// Copies a file that a configuration names, unless that would lead out of the output.
void PluginCopier::copy_named(const Path& from, const Path& to) {
  const Path inner = to.lexically_normal();
  const bool is_data = !formats::is_event_file_name(inner.filename().native()) &&
                       inner.filename() != projector_config_name;
  if (leads_out(inner) || !is_data || !storage::is_file(from)) {
    notes_.push_back(
        fmt::format("{}: the projector names this file, but it is not in the log", from.string()));
  } else if (!output_.has(inner)) {
    copy_bytes(from, output_.add(inner));
  }
}

std::vector<std::string> PluginCopier::finish() {
  for (const auto& [folder, config] : configs_) output_.add(folder / projector_config_name, config);
  return std::move(notes_);
}

}  // namespace tfkeep::events
