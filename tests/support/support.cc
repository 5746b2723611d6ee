#include "tests/support/support.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <tfkeep/runtime.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "base/simd.h"

namespace {
bool is_in_child = false;
}  // namespace

// A child lacks its parent's threads, so LeakSanitizer would take all that they hold for leaks.
// NOLINTNEXTLINE(readability-identifier-naming): the sanitizer looks for this name
extern "C" int __lsan_is_turned_off() { return is_in_child ? 1 : 0; }

namespace tfkeep::test {

namespace fs = std::filesystem;

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "tfkeep-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TempFolder::names() const {
  std::vector<std::string> found;
  for (const auto& entry : fs::recursive_directory_iterator(path_)) {
    found.push_back(entry.path().lexically_relative(path_));
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::string contents_of(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void put_file(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  fs::remove(path);  // Truncating instead makes ext4 flush the file, which slows the sweeps.
  std::ofstream file(path, std::ios::binary);
  if (!(file << content).flush()) throw std::runtime_error("cannot write " + path.string());
}

std::string from_hex(std::string_view hex) {
  std::istringstream words{std::string(hex)};
  std::string bytes;
  for (unsigned byte = 0; words >> std::hex >> byte;) bytes += static_cast<char>(byte);
  return bytes;
}

std::string flip_bit(std::string bytes, std::size_t byte, int bit) {
  bytes.at(byte) = static_cast<char>(bytes.at(byte) ^ (1 << bit));
  return bytes;
}

std::string random_bytes(std::size_t size, std::uint32_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(size / 8 + 1);
  std::generate(words.begin(), words.end(), random);
  return {reinterpret_cast<const char*>(words.data()), size};
}

Error error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("an Error was expected, but none was thrown");
}

int in_child(const std::function<void()>& action) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    is_in_child = true;
    alarm(100);  // Rather than hang.
    action();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

fs::path testdata(const fs::path& name) { return fs::path(TFKEEP_SOURCE_DIR) / "testdata" / name; }

ScopedThreadCount::ScopedThreadCount(std::size_t count) { set_thread_count(count); }

ScopedThreadCount::~ScopedThreadCount() { set_thread_count(0); }

void on_every_simd_target(const std::function<void()>& action) {
  for (const SimdTarget target : supported_simd_targets()) {
    SCOPED_TRACE(simd_target_name(target));
    set_simd_target(target);
    action();
  }
}

}  // namespace tfkeep::test
