// The summaries of sound, meshes, and images that are encoded already.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "events/write/summary_state.h"
#include "formats/image/media.h"

namespace tfkeep {
using namespace events;

namespace {

constexpr std::string_view wav_encoding = "\x10\x0b";  // An AudioPluginData with encoding WAV.

namespace mesh {
constexpr field::Number name = 2, part = 3, config = 5, shape = 6, parts_present = 7;
constexpr int vertices = 1, faces = 2, colors = 3;
}  // namespace mesh

struct MeshPart {
  int kind;
  std::string_view suffix;
  Tensor values;
};

/// `values` as [batch, count, 3].
Tensor batched(const Tensor& values, std::string_view tag) {
  const Shape& shape = values.shape();
  if ((shape.rank() != 2 && shape.rank() != 3) || shape.sizes().back() != 3) {
    refuse_summary(tag, "the parts of a mesh have shape [count, 3] or [batch, count, 3], not " +
                            shape.to_string());
  }
  return shape.rank() == 3 ? values : values.reshaped({1, shape[0], 3});
}

/// `values` as [batch, count, 3] numbers from `least` up to `end`, without their fractions.
Tensor batched_within(double least, std::int64_t end, DType dtype, const Tensor& values,
                      std::string_view tag, std::string_view what) {
  const Tensor wide = real_numbers_as(DType::Float64, values, tag);
  for (const double value : wide.values<double>()) {
    if (value >= least && value < static_cast<double>(end)) continue;
    refuse_summary(tag, fmt::format("{} run from 0 to {}, not {}", what, end - 1, value));
  }
  return batched(real_numbers_as(dtype, values, tag), tag);
}

std::vector<MeshPart> parts_of(const Mesh& whole, std::string_view tag) {
  const Tensor vertices = batched(real_numbers_as(DType::Float32, whole.vertices, tag), tag);
  std::vector<MeshPart> parts{{mesh::vertices, "_VERTEX", vertices}};
  if (whole.faces) {
    // A batch of meshes pads its faces with -1.
    const Tensor faces =
        batched_within(-1, vertices.shape()[1], DType::Int32, *whole.faces, tag, "faces");
    if (faces.shape()[0] != vertices.shape()[0]) {
      refuse_summary(tag, "the faces and the vertices come in batches of different sizes");
    }
    parts.push_back({mesh::faces, "_FACE", faces});
  }
  if (whole.colors) {
    const Tensor colors = batched_within(0, 256, DType::UInt8, *whole.colors, tag, "colors");
    if (colors.shape() != vertices.shape()) refuse_summary(tag, "each vertex needs one color");
    parts.push_back({mesh::colors, "_COLOR", colors});
  }
  return parts;
}

}  // namespace

void SummaryWriter::add_encoded_image(std::string_view tag, std::string_view file,
                                      std::size_t width, std::size_t height, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  if (const std::string_view suffix = formats::media_suffix(file);
      suffix.empty() || suffix == ".wav") {
    refuse_summary(tag, "the bytes are not those of a PNG, JPEG, GIF or SVG file");
  }
  state_->add_tensor(
      *stamp, scoped(tag),
      Tensor::of_strings({std::to_string(width), std::to_string(height), std::string(file)}),
      plugin::images);
}

std::uint64_t SummaryWriter::add_audio(std::string_view tag, const Tensor& samples,
                                       std::uint32_t sample_rate, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return 0;
  const Shape& shape = samples.shape();
  const std::int64_t channels = shape.rank() > 1 ? shape.sizes().back() : 1;
  if (shape.rank() < 1 || shape.rank() > 3 || channels > 32) {
    refuse_summary(
        tag,
        "audio has shape [frames], [frames, channels] or [clips, frames, channels], with "
        "up to 32 channels, not " +
            shape.to_string());
  }

  const float scale = dtype_kind(samples.dtype()) == DTypeKind::Float ? 32768 : 1;
  const Tensor floats = real_numbers_as(DType::Float32, samples, tag);
  std::vector<std::int16_t> pcm;
  pcm.reserve(samples.element_count());
  std::uint64_t clamped = 0;
  for (const float sample : floats.values<float>()) {
    const float level = std::isnan(sample) ? 0 : std::round(sample * scale);
    clamped += !(std::abs(sample * scale) <= 32768);
    pcm.push_back(static_cast<std::int16_t>(std::clamp(level, -32768.0F, 32767.0F)));
  }

  const std::int64_t clips = shape.rank() == 3 ? shape[0] : 1;
  std::vector<std::string> files_and_labels;
  for (std::size_t clip = 0; std::cmp_less(clip, clips); ++clip) {
    const std::size_t size = pcm.size() / static_cast<std::size_t>(clips);
    files_and_labels.push_back(formats::encode_wav(std::span(pcm).subspan(clip * size, size),
                                                   static_cast<std::size_t>(channels),
                                                   sample_rate));
    files_and_labels.emplace_back();
  }
  state_->add_tensor(*stamp, scoped(tag),
                     Tensor::of_strings(std::move(files_and_labels), Shape{clips, 2}),
                     plugin::audio, std::string(wav_encoding));
  return clamped;
}

void SummaryWriter::add_mesh(std::string_view tag, const Mesh& mesh, const Moment& at) {
  const auto stamp = stamp_if_recording(at);
  if (!stamp) return;
  const std::string name = scoped(tag);
  checked_utf8(mesh.config, "the mesh's configuration");
  const std::vector<MeshPart> parts = parts_of(mesh, tag);
  std::uint32_t present = 0;
  for (const MeshPart& part : parts) present |= 1U << part.kind;
  for (const MeshPart& part : parts) {
    std::string content;
    protozero::pbf_writer message(content);
    const std::vector<std::int64_t>& sizes = part.values.shape().sizes();
    message.add_string(mesh::name, name);
    message.add_enum(mesh::part, part.kind);
    message.add_string(mesh::config, mesh.config);
    message.add_packed_int64(mesh::shape, sizes.begin(), sizes.end());
    message.add_uint32(mesh::parts_present, present);
    state_->add_tensor(*stamp, name + std::string(part.suffix), part.values, plugin::mesh, content);
  }
}

}  // namespace tfkeep
