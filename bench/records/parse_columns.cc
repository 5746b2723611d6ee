// Usage: parse_columns FILE
// Parses a file of scalar features into dense columns. Prints the best time in seconds, then a sum
// for each feature: of its integers, of its floats' bits, or of its strings' lengths.

#include <fmt/core.h>
#include <tfkeep/dataset_schema.h>

#include <bit>
#include <chrono>

namespace tfkeep {
namespace {

ParseSpec dense_spec(const Dataset& dataset) {
  ParseSpec spec;
  for (const FeatureSchema& feature : infer_schema(dataset).features) {
    const Feature defaults[] = {{}, BytesList{""}, FloatList{0}, Int64List{0}};
    spec.push_back({.name = feature.name,
                    .kind = feature.kind,
                    .default_value = defaults[static_cast<int>(feature.kind)]});
  }
  return spec;
}

void run(const Dataset& dataset) {
  const BatchOptions options{.spec = dense_spec(dataset)};
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int repeat = 0; repeat < 5; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    for (ExampleReader reader(dataset, options); reader.next();) {
    }
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::vector<std::int64_t> sums(options.spec.size());
  ExampleReader reader(dataset, options);
  while (const std::optional<Batch> batch = reader.next()) {
    for (std::size_t index = 0; index < sums.size(); ++index) {
      const Column& column = batch->columns[index];
      for (const std::int64_t value : column.int64s) sums[index] += value;
      for (const float value : column.floats) sums[index] += std::bit_cast<std::int32_t>(value);
      sums[index] += std::ssize(column.byte_data);
    }
  }
  fmt::print("{}\n", best.count());
  for (const std::int64_t sum : sums) fmt::print("{}\n", sum);
}

}  // namespace
}  // namespace tfkeep

int main(int count, char** words) try {
  if (count != 2) return 2;
  tfkeep::run(tfkeep::Dataset(std::filesystem::path(words[1])));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
