// Usage: write_summaries FOLDER
// Logs the fixed summaries that test_writer.py also gives to TensorFlow.

#include <tfkeep/cast.h>
#include <tfkeep/summary_writer.h>

#include <cmath>
#include <cstdio>

namespace tfkeep {
namespace {

/// Floats from `low` to `high` that any language can repeat exactly.
std::vector<float> spread(std::size_t count, float low, float high) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(i * 7919 % 1025) / 1024 * (high - low) + low;
  }
  return values;
}

void write_numbers(SummaryWriter& writer) {
  for (const std::int64_t step : {INT64_MIN, std::int64_t{-1}, std::int64_t{0}, INT64_MAX}) {
    writer.add_scalar(" é/名前 [1]\n", 0.1, {step, 1234.5});
  }
  writer.add_scalar(std::string(20'000, 't'), -HUGE_VAL, 1);
  const StepScope step(7);
  writer.add_histogram("equal", spread(5000, -3, 5));
  writer.add_histogram("constant", std::vector{2.5, 2.5});
  writer.add_histogram("empty", std::vector<float>{});
  writer.add_histogram("exponential", spread(5000, -3, 5), {}, Buckets::exponential());
  std::vector<float> labels = spread(1000, 0, 1024);
  for (float& label : labels) label = std::fmod(label, 3.0F) == 0 ? 1 : 0;
  writer.add_pr_curve("curve", labels, spread(1000, 0, 1), {}, 11, spread(1000, 1, 3));
  for (const DType dtype : {DType::Float64, DType::BFloat16, DType::Int8, DType::Complex64}) {
    writer.write(dtype_name(dtype), cast(Tensor::copy_of(spread(6, 0, 8), Shape{2, 3}), dtype),
                 {"mine", "\xff", "Shown", "*Told*", SummaryMetadata::DataClass::Tensor});
  }
}

void write_media(SummaryWriter& writer) {
  const StepScope step(7);
  const auto pixels = [](const Shape& shape) {
    return Tensor::copy_of(spread(shape.element_count(), -0.25F, 1.25F), shape);
  };
  for (const std::int64_t channels : {1, 2, 3, 4}) {
    writer.add_image("image" + std::to_string(channels), pixels({2, 5, 7, channels}));
  }
  writer.add_image("planes", pixels({3, 5, 7}), {}, "CHW");
  writer.add_image_grid("grid", pixels({3, 5, 7}), {}, "NHW", 2);
  writer.add_audio("audio", Tensor::copy_of(spread(400, -1.25F, 1.25F), Shape{2, 100, 2}), 22050);
  writer.add_custom_scalars({{"Group", {ChartCategory::Band{"Band", "v", "l", "u"}}, true}});
  writer.add_hparams({{"seed", UINT64_MAX}, {"zero", 0}, {"off", false}, {"blank", ""}});
}

}  // namespace
}  // namespace tfkeep

int main(int count, char** words) try {
  if (count != 2) return 2;
  const std::filesystem::path folder = words[1];
  tfkeep::SummaryWriter writer(folder / "all");
  tfkeep::write_numbers(writer);
  tfkeep::write_media(writer);
  writer.close();

  for (const int first : {0, 3}) {
    tfkeep::SummaryWriter resumed(
        folder / "resumed", {.resume_step = first == 0 ? std::nullopt : std::optional(first)});
    for (int step = first; step < 6 - first / 3; ++step) {
      resumed.add_scalar("loss", 10 * first + step, step);
    }
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
