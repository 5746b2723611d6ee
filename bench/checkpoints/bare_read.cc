// bare_read FILE load|verify: prints the best time, in seconds, of the least that either takes:
// reading the file on all cores and checksumming it, into new memory or through a small buffer.

#include <fcntl.h>
#include <fmt/core.h>
#include <tfkeep/runtime.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include "base/buffer.h"
#include "base/threads/parallel.h"
#include "bench/checkpoints/best_time.h"
#include "formats/record/crc32c.h"

int main(int /*count*/, char** words) try {
  using namespace tfkeep;
  constexpr std::size_t share = 8 << 20, step = 256 << 10;
  const int file = open(words[1], O_RDONLY);
  const std::size_t size = std::filesystem::file_size(words[1]);
  const bool loads = std::string_view(words[2]) == "load";
  Buffer memory;
  const auto read = [&] {
    memory = Buffer(loads ? size : thread_count() * step);
    parallel_for(size / share, thread_count(), [&](std::size_t index, std::size_t worker) {
      std::uint32_t crc = 0;
      for (std::size_t at = index * share; at < (index + 1) * share; at += step) {
        std::byte* const target = memory.data() + (loads ? at : worker * step);
        if (pread(file, target, step, static_cast<off_t>(at)) != step)
          throw std::runtime_error("cannot read");
        crc = formats::crc32c({target, step}, crc);
      }
    });
  };
  fmt::print("{}\n", bench::best_time(read, [&] { memory = {}; }));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
