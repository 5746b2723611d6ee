#pragma once

#include <tfkeep/error.h>
#include <tfkeep/histogram.h>
#include <tfkeep/summary_scope.h>
#include <tfkeep/summary_types.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tfkeep {

struct SummaryWriterOptions {
  /// For a run that resumes from a checkpoint: what the folder already holds from this step on no
  /// longer counts. Readers skip those points; no byte is removed.
  std::optional<std::int64_t> resume_step;
  /// Ends the event file's name.
  std::string file_suffix;
  /// The event file's whole name, which must be new and one that TensorBoard reads.
  std::string file_name;
  /// How much may wait for the disk. Past it, calls wait too.
  std::size_t queue_bytes = std::size_t{8} << 20;
  /// A call after close() starts a new file, as in PyTorch, instead of throwing.
  bool reopen = false;
  /// Each call waits until its event is in the file, for a process that may be killed at any time.
  bool wait_for_writes = false;
};

/// Logs one run for TensorBoard, to a new event file in a folder.
///
/// Any thread may call it. A call copies what it is given and returns; the event reaches the file
/// within a quarter of a second, and at the latest when the program exits normally. A failed write
/// is thrown as an Error by every later call. After a fork, the child logs to a file of its own,
/// and its calls wait for the write, because children often leave through _exit(). A signal
/// handler that has interrupted one of its calls gets InvalidArgument, but may exit().
///
/// Tags are kept byte for byte. Bad arguments, a tag that is not UTF-8 among them, throw
/// InvalidArgument and leave the log as it was. Tensors may have any real dtype;
/// Tensor::view_of(span, shape) makes one without a copy.
class SummaryWriter {
 public:
  /// Creates the folder if needed. Never changes a file that is there.
  explicit SummaryWriter(const std::filesystem::path& folder, SummaryWriterOptions options = {});
  /// A writer that was moved from may only be destroyed or assigned to.
  SummaryWriter(SummaryWriter&&) noexcept;
  SummaryWriter& operator=(SummaryWriter&&) noexcept;
  /// Closes. A failure that no call has thrown yet is printed, and makes the exit status 1.
  ~SummaryWriter();

  /// Stores the nearest float32, as TensorBoard requires.
  void add_scalar(std::string_view tag, double value, const Moment& at = {});
  /// Curves that share one chart. As in PyTorch, each is `tag` in a run `<folder>/<tag>_<name>`.
  void add_scalars(std::string_view tag, const std::map<std::string, double>& values,
                   const Moment& at = {});

  /// Each returns how many values were left out for being NaN or infinite.
  std::uint64_t add_histogram(std::string_view tag, std::span<const float> values,
                              const Moment& at = {}, const Buckets& buckets = Buckets::equal());
  std::uint64_t add_histogram(std::string_view tag, std::span<const double> values,
                              const Moment& at = {}, const Buckets& buckets = Buckets::equal());
  std::uint64_t add_histogram(std::string_view tag, const Tensor& values, const Moment& at = {},
                              const Buckets& buckets = Buckets::equal());
  /// Buckets that are counted already.
  void add_histogram(std::string_view tag, const Histogram& histogram, const Moment& at = {});

  /// Encodes each image as a PNG. `layout` names the axes with the letters N (images), H, W and C
  /// (1 to 4 channels); by default it is HW, HWC or NHWC. Floats run from 0 to 1 and integers from
  /// 0 to 255; returns how many values lay outside and were clamped.
  std::uint64_t add_image(std::string_view tag, const Tensor& pixels, const Moment& at = {},
                          std::string_view layout = {});
  /// The same, with the images side by side in one.
  std::uint64_t add_image_grid(std::string_view tag, const Tensor& pixels, const Moment& at = {},
                               std::string_view layout = {}, std::size_t columns = 8);
  /// The bytes of a PNG, JPEG, GIF or SVG file.
  void add_encoded_image(std::string_view tag, std::string_view file, std::size_t width,
                         std::size_t height, const Moment& at = {});

  /// Encodes [frames], [frames, channels] or [clips, frames, channels] as 16-bit WAV. Floats run
  /// from -1 to 1 and integers as int16 does; returns how many lay outside and were clamped.
  std::uint64_t add_audio(std::string_view tag, const Tensor& samples, std::uint32_t sample_rate,
                          const Moment& at = {});

  void add_text(std::string_view tag, std::string_view markdown, const Moment& at = {});

  /// Precision against recall at evenly spaced thresholds. A label other than 0 is positive, and
  /// `weights` may be empty. Returns how many predictions were left out for not being from 0 to 1.
  std::uint64_t add_pr_curve(std::string_view tag, std::span<const float> labels,
                             std::span<const float> predictions, const Moment& at = {},
                             std::size_t thresholds = 201, std::span<const float> weights = {});
  /// A curve that is computed already: [6, thresholds], with rows of true positives, false
  /// positives, true negatives, false negatives, precision and recall.
  void add_pr_curve(std::string_view tag, const Tensor& curve, const Moment& at = {});

  /// Makes this run a row of the HParams dashboard. Its metrics are the last values of its scalars;
  /// `metrics` adds some. TensorBoard reads one set of hyperparameters in a run, so a later call
  /// must repeat the first's.
  void add_hparams(const HParams& hparams, const std::map<std::string, double>& metrics = {},
                   const Moment& at = {});

  void add_custom_scalars(const std::vector<ChartCategory>& layout);
  void add_mesh(std::string_view tag, const Mesh& mesh, const Moment& at = {});

  /// Writes the projector's files under the folder before it returns, replacing those of the same
  /// tag and step.
  void add_embedding(std::string_view tag, const ProjectorPoints& embedding, const Moment& at = {});

  /// The run's graph. TensorBoard shows the last.
  void add_graph(const Graph& graph) { add_graph_def(graph.to_graph_def()); }
  void add_graph_def(std::string_view bytes);

  /// Logs any tensor, as `tf.summary.write` does: no NameScope applies, and the result says whether
  /// recording was on.
  bool write(std::string_view tag, const Tensor& tensor, const SummaryMetadata& metadata,
             const Moment& at = {});

  /// Returns once all that was logged is in the file, where it survives a kill.
  void flush();
  /// Flushes, and syncs the file so that it survives a power loss. It may be called again.
  void close();

  [[nodiscard]] const std::filesystem::path& folder() const noexcept;
  /// The event file.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep
