#pragma once

#include <tfkeep/error.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::test {

/// A fresh folder, removed with its content at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }
  /// Every file and folder below it, relative and sorted.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  std::filesystem::path path_;
};

/// These two bypass tfkeep's file layer.
std::string contents_of(const std::filesystem::path& path);
void put_file(const std::filesystem::path& path, std::string_view content);

/// "0a ff" as two bytes.
std::string from_hex(std::string_view hex);
std::string flip_bit(std::string bytes, std::size_t byte, int bit = 0);
std::string random_bytes(std::size_t size, std::uint32_t seed);

/// The Error that `action` throws; if it throws none, the test fails.
Error error_from(const std::function<void()>& action);

/// Runs `action` in a child process, and returns its wait status.
int in_child(const std::function<void()>& action);

/// A path in testdata/.
std::filesystem::path testdata(const std::filesystem::path& name);

/// Sets thread_count() for a scope.
class ScopedThreadCount {
 public:
  explicit ScopedThreadCount(std::size_t count);
  ~ScopedThreadCount();
};

/// Runs `action` once on each instruction set that this machine has.
void on_every_simd_target(const std::function<void()>& action);

}  // namespace tfkeep::test
