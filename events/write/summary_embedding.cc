// The projector reads no events: it has files of its own, listed in one configuration.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "events/file_names.h"
#include "events/write/image_batch.h"
#include "events/write/summary_state.h"
#include "storage/output_file.h"
#include "storage/store.h"

namespace tfkeep {
using namespace events;

namespace {

constexpr auto replace = storage::Existing::Replace;
constexpr std::size_t largest_sprite_side = 8192;  // The projector loads no larger image.

void write_vectors(const Path& path, std::span<const float> values, std::size_t dimensions) {
  storage::OutputFile file(path, replace);
  std::string line;
  for (std::size_t i = 0; i < values.size(); ++i) {
    char digits[32];
    line.append(digits, std::to_chars(digits, digits + sizeof digits, values[i]).ptr);
    const bool ends_vector = (i + 1) % dimensions == 0;
    line += ends_vector ? '\n' : '\t';
    if (!ends_vector) continue;
    file.append(line);
    line.clear();
  }
  file.commit();
}

/// A tab or a line end would start another label, and the projector skips a blank line.
std::string label_cell(const std::string& label) {
  const std::string cell = printable(label);
  return cell.find_first_not_of(' ') == std::string::npos ? quote(label) : cell;
}

/// The projector takes the first line for a header exactly if there are several columns.
std::string labels_table(const ProjectorPoints& embedding, std::size_t count,
                         std::string_view tag) {
  const auto& columns = embedding.labels;
  std::string table;
  for (const auto& [name, labels] : columns) {
    if (labels.size() != count) {
      refuse_summary(tag, fmt::format("the column {} has {} for {}", quote(name),
                                      counted(labels.size(), "label"), counted(count, "vector")));
    }
    if (columns.size() > 1) table += label_cell(name) + '\t';
  }
  if (!table.empty()) table.back() = '\n';
  for (std::size_t row = 0; row < count && !columns.empty(); ++row) {
    for (const auto& [name, labels] : columns) table += label_cell(labels[row]) + '\t';
    table.back() = '\n';
  }
  return table;
}

/// The thumbnails in a square grid, and the size of one as the configuration states it.
std::pair<std::string, std::string> sprite_of(const ProjectorPoints& embedding, std::size_t count,
                                              std::string_view tag) {
  const Tensor& pixels = *embedding.thumbnails;
  const bool grey = embedding.thumbnail_layout.empty() && pixels.shape().rank() == 3;
  const ImageBatch batch = ImageBatch::from(pixels, grey ? "NHW" : embedding.thumbnail_layout, tag);
  if (batch.count != count) refuse_summary(tag, "each vector needs one thumbnail");
  const auto side = static_cast<std::size_t>(std::ceil(std::sqrt(static_cast<double>(count))));
  if (side * std::max(batch.width, batch.height) > largest_sprite_side) {
    refuse_summary(tag, "the thumbnails do not fit in 8192 by 8192 pixels; make them smaller");
  }
  return {batch.grid(side, side).png(0),
          fmt::format("single_image_dim: {} single_image_dim: {}", batch.width, batch.height)};
}

/// Puts `line` in the configuration, in place of an earlier one with the same `start`.
void list_embedding(const Path& folder, const std::string& start, const std::string& line) {
  const Turn no_fork(fork_safe_gate());  // A child would hold the lock too.
  const Path path = folder / projector_config_name;
  storage::store_of(folder).update(folder, [&](storage::FolderUpdate& update) {
    std::string config =
        storage::is_file(path) ? storage::read_file(path, std::uint64_t{1} << 30) : "";
    if (!config.empty() && !config.ends_with('\n')) config += '\n';
    if (const std::size_t old = config.find(start); old != std::string::npos)
      config.erase(old, config.find('\n', old) + 1 - old);
    update.put(path, config + line);
  });
}

}  // namespace

void SummaryWriter::add_embedding(std::string_view tag, const ProjectorPoints& embedding,
                                  const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  state_->queue.require_open();
  const Shape& shape = embedding.vectors.shape();
  if (shape.rank() != 2 || shape.element_count() == 0) {
    refuse_summary(tag, "vectors have shape [count, dimensions], not " + shape.to_string());
  }
  const auto count = static_cast<std::size_t>(shape[0]);
  const Tensor vectors = real_numbers_as(DType::Float32, embedding.vectors, tag);
  const std::string labels = labels_table(embedding, count, tag);
  const auto [sprite, sprite_sizes] = embedding.thumbnails ? sprite_of(embedding, count, tag)
                                                           : std::pair<std::string, std::string>();

  // Named as PyTorch names them. An escaped name needs no more escaping between quotes.
  const std::string name = escaped_file_name(scoped(tag));
  const std::string place = fmt::format("{:05}/{}", stamp->step, name);
  const std::string start = fmt::format(R"(embeddings {{ tensor_path: "{}/tensors.tsv")", place);
  std::string line = fmt::format(R"({} tensor_name: "{}:{:05}")", start, name, stamp->step);
  write_vectors(folder() / place / "tensors.tsv", vectors.values<float>(),
                static_cast<std::size_t>(shape[1]));
  if (!labels.empty()) {
    storage::write_file(folder() / place / "metadata.tsv", labels, replace);
    line += fmt::format(R"( metadata_path: "{}/metadata.tsv")", place);
  }
  if (!sprite.empty()) {
    storage::write_file(folder() / place / "sprite.png", sprite, replace);
    line += fmt::format(R"( sprite {{ image_path: "{}/sprite.png" {} }})", place, sprite_sizes);
  }
  list_embedding(folder(), start, line + " }\n");
}

}  // namespace tfkeep
