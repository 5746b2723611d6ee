// Usage: time_logging WORK LOGGER FOLDER COUNT [TAGS [THREADS]]
// Logs COUNT items, and prints the seconds that it took from opening the logger to closing it.

#include <fmt/core.h>
#include <tfkeep/summary_writer.h>
#include <tfkeep/trace.h>

#include <chrono>
#include <random>
#include <thread>

#include "bench/events/plain_logger.h"

namespace tfkeep::bench {
namespace {

struct Job {
  std::string work, logger;
  std::filesystem::path folder;
  std::int64_t count;
  std::vector<std::string> tags;
  std::int64_t threads;
  std::vector<float> values;
};

/// Calls add(tag, value, step) for each scalar, with the steps dealt out to the threads.
template <class Add>
void for_scalars(const Job& job, Add add) {
  const auto log_share = [&](std::int64_t first) {
    const std::int64_t steps = job.count / std::ssize(job.tags);
    auto next = static_cast<std::size_t>(first);
    for (std::int64_t step = first; step < steps; step += job.threads) {
      for (const std::string& tag : job.tags) add(tag, job.values[next++ % 65536], step);
    }
  };
  std::vector<std::jthread> others;
  for (std::int64_t first = 1; first < job.threads; ++first) others.emplace_back(log_share, first);
  log_share(0);
}

template <class Logger, class... BucketChoice>
void log_all(const Job& job, const BucketChoice&... buckets) {
  Logger logger(job.folder);
  if (job.work == "scalars") {
    for_scalars(job,
                [&](auto& tag, float value, auto step) { logger.add_scalar(tag, value, step); });
  } else {
    for (std::int64_t step = 0; step < job.count; ++step) {
      logger.add_histogram(job.tags[0], job.values, step, buckets...);
    }
  }
  logger.close();
}

/// Scalars in the form that TensorFlow 2 gives them.
void log_tensors(const Job& job) {
  SummaryWriter writer(job.folder);
  for_scalars(job, [&](const std::string& tag, float value, std::int64_t step) {
    writer.write(tag, Tensor::scalar(value), {.plugin = "scalars"}, step);
  });
  writer.close();
}

void run_spans(const Job& job) {
  for (std::int64_t i = 0; i < job.count; i += 2) {
    const TraceSpan outer("step");
    const TraceSpan inner("forward");
  }
}

void run(const Job& job) {
  if (job.work == "spans") return run_spans(job);
  if (job.work == "tensors") return log_tensors(job);
  if (job.logger == "plain") return log_all<PlainLogger>(job);
  log_all<SummaryWriter>(job,
                         job.logger == "exponential" ? Buckets::exponential() : Buckets::equal());
}

}  // namespace
}  // namespace tfkeep::bench

int main(int count, char** words) try {
  if (count < 5) throw std::invalid_argument("too few arguments");
  tfkeep::bench::Job job{words[1], words[2], words[3], std::stoll(words[4])};
  for (int i = 0; i < (count > 5 ? std::stoi(words[5]) : 10); ++i) {
    job.tags.push_back(fmt::format("train/metric_{}", i));
  }
  job.threads = count > 6 ? std::stoll(words[6]) : 1;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  job.values.resize(job.work == "histograms" ? 1'000'000 : 65536);
  for (float& value : job.values) value = normal(random);
  if (job.logger == "tracing") tfkeep::trace_on();

  const auto start = std::chrono::steady_clock::now();
  tfkeep::bench::run(job);
  fmt::print("{}\n",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
