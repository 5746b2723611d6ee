// Usage: bare_inflate FILE
// Inflates a gzip file with ISA-L and does nothing else. Prints how many bytes it holds.

#include <isa-l/igzip_lib.h>

#include <cstdint>
#include <cstdio>
#include <vector>

int main(int count, char** words) {
  std::FILE* const file = count == 2 ? std::fopen(words[1], "rb") : nullptr;
  if (file == nullptr) return 2;
  std::vector<std::uint8_t> input(256 << 10);
  std::vector<std::uint8_t> output(512 << 10);
  std::vector<inflate_state> held(1);
  inflate_state& state = held[0];
  isal_inflate_init(&state);
  state.crc_flag = ISAL_GZIP;
  std::size_t total = 0;
  for (bool moves = true; moves && state.block_state != ISAL_BLOCK_FINISH;) {
    if (state.avail_in == 0) {
      state.next_in = input.data();
      state.avail_in = static_cast<std::uint32_t>(std::fread(input.data(), 1, input.size(), file));
    }
    state.next_out = output.data();
    state.avail_out = static_cast<std::uint32_t>(output.size());
    moves = isal_inflate(&state) == ISAL_DECOMP_OK && state.avail_out != output.size();
    total += output.size() - state.avail_out;
  }
  std::fclose(file);
  std::printf("%zu\n", total);
}
