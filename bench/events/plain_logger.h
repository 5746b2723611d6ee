#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace tfkeep::bench {

class Event;

/// The peer: a logger as one would first write it, with libprotobuf, a table CRC, and an ofstream
/// under a mutex. Unlike tfkeep, it does not sync its file.
class PlainLogger {
 public:
  explicit PlainLogger(const std::filesystem::path& folder);

  void add_scalar(const std::string& tag, float value, std::int64_t step);
  /// In TensorFlow 1's buckets.
  void add_histogram(const std::string& tag, std::span<const float> values, std::int64_t step);
  void close() { file_.close(); }

 private:
  void write(Event& event, std::int64_t step);

  std::mutex mutex_;
  std::ofstream file_;
  std::vector<double> limits_;
};

}  // namespace tfkeep::bench
