#pragma once

#include <tfkeep/tensor.h>

#include <cstdint>
#include <string_view>

namespace tfkeep {

/// One point of a series. A value that is not a scalar has only its place.
struct LogPoint {
  std::int64_t step = 0;
  double wall_time = 0;  ///< Unix seconds.
  double value = 0;
  /// Which of its run's records holds it, counted from 0 across the run's files by name.
  std::uint64_t record = 0;
  /// The value was stored as a float32, and so is exact with a float's digits.
  bool is_float32 = true;
};

/// One logged value of any kind. Its views last until the call that was given it returns.
struct LogValue : LogPoint {
  /// How it is stored. All but Tensor come from TensorFlow 1, and PyTorch writes them too.
  enum class Form : std::uint8_t { None, Number, Tensor, Image, Histogram, Audio, Graph };

  /// The value in TensorFlow 2's form, whatever wrote it: a histogram is [buckets, 3]; images are
  /// the strings width, height and each file; audio is [clips, 2], of file and label; a graph is
  /// its message's bytes. Throws Corrupt if the stored tensor contradicts itself.
  [[nodiscard]] Tensor tensor() const;

  Form form = Form::None;
  bool has_number = false;  ///< Whether `value` is set.
  std::string_view tag;
  /// TensorBoard's name for its dashboard: "scalars", "histograms", "images", "audio", "text",
  /// "pr_curves", "hparams", "mesh", "graphs" and so on. Empty for a tensor that none would show.
  std::string_view plugin;

  /// The bytes of its messages: what `form` names, its SummaryMetadata, and its Summary.Value.
  std::string_view content, metadata, message;
  /// The Event around it.
  std::string_view event;
};

}  // namespace tfkeep
