// Usage: bare_copy INPUT SIZE OUTPUT
// Reads a file, then writes and syncs SIZE bytes past the page cache, as tfkeep does. No converter
// with that input and output can do less.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>

#include "base/buffer.h"

int main(int count, char** words) {
  if (count != 4) return 2;
  const std::jthread reader([words] {
    const tfkeep::Buffer buffer(128 << 10);
    const int input = open(words[1], O_RDONLY);
    while (read(input, buffer.data(), buffer.size()) > 0) {
    }
  });
  const tfkeep::Buffer block(4 << 20);
  std::ranges::fill(block.bytes(), std::byte{1});
  const int output = open(words[3], O_WRONLY | O_CREAT | O_EXCL | O_DIRECT, 0666);
  for (long left = std::stol(words[2]); left > 0; left -= static_cast<long>(block.size())) {
    if (write(output, block.data(), block.size()) < 0) return 2;
  }
  return fsync(output) == 0 ? 0 : 2;
}
