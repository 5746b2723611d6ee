#include "formats/image/jpeg_scan.h"

#include <tfkeep/array.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include <jpeglib.h>  // Needs <cstdio> before it.

#include "base/bytes.h"

namespace tfkeep::formats {
namespace {

// Making the tables takes longer than libjpeg does to read a scan shorter than this.
constexpr std::size_t shortest_scan = 8192;
constexpr unsigned coefficients = 64;
// No block is longer, with the word that is loaded after it.
constexpr std::size_t padding = 512;

/// What some codes, each with the bits of its value, pass over.
struct Step {
  static constexpr std::uint8_t unknown = 127;
  static constexpr std::uint8_t ends_block = 128;
  std::uint8_t bits = 0;
  std::uint8_t coefficients = unknown;  ///< Plus ends_block, if the last code does.

  [[nodiscard]] unsigned passed() const { return coefficients % ends_block; }
};

class Code {
 public:
  /// libjpeg has checked the table.
  Code(const JHUFF_TBL& table, bool is_ac) : table_(table), is_ac_(is_ac) {
    for (std::uint64_t window = 0; window < singles_.size(); ++window)
      singles_[window] = search(window << (64 - window_bits), window_bits);
    for (std::uint64_t window = 0; is_ac && window < runs_.size(); ++window) {
      Step& run = runs_[window] = singles_[window];
      while (run.bits < window_bits && run.coefficients < coefficients) {
        const Step next = search(window << (64 - window_bits) << run.bits, window_bits - run.bits);
        if (next.passed() + run.coefficients >= coefficients) break;
        run.bits += next.bits;
        run.coefficients += next.coefficients;
      }
    }
  }

  [[nodiscard]] bool is_made_from(const JHUFF_TBL& table) const {
    return std::ranges::equal(table.bits, table_.bits) &&
           std::ranges::equal(table.huffval, table_.huffval);
  }
  /// The first code of `bits`; unknown if there is none.
  [[nodiscard]] Step single(std::uint64_t bits) const {
    const Step step = singles_[bits >> (64 - window_bits)];
    return step.coefficients != Step::unknown ? step : search(bits, 16);
  }
  /// As many codes as a short look shows; unknown for a long one.
  [[nodiscard]] Step run(std::uint64_t bits) const { return runs_[bits >> (64 - window_bits)]; }

 private:
  static constexpr unsigned window_bits = 11;

  [[nodiscard]] Step search(std::uint64_t bits, unsigned longest) const {
    std::uint64_t first_code = 0;
    std::size_t first_symbol = 0;
    for (unsigned length = 1; length <= longest; ++length) {
      const std::uint64_t rank = (bits >> (64 - length)) - first_code;
      if (rank < table_.bits[length]) {
        const unsigned symbol = table_.huffval[first_symbol + rank];
        const bool ends = is_ac_ && symbol % 16 == 0 && symbol != 0xf0;
        return {static_cast<std::uint8_t>(length + symbol % 16),
                static_cast<std::uint8_t>(ends ? Step::ends_block : symbol / 16 + 1)};
      }
      first_symbol += table_.bits[length];
      first_code = (first_code + table_.bits[length]) * 2;
    }
    return {};
  }

  JHUFF_TBL table_;
  bool is_ac_;
  std::array<Step, 1 << window_bits> singles_;
  std::array<Step, 1 << window_bits> runs_;
};

/// Reads from the top bit of each byte down. `padding` bytes must follow the data.
class BitReader {
 public:
  explicit BitReader(const std::uint8_t* data) : begin_(data), next_(data) {}

  /// Makes at least 56 bits ready.
  void refill() {
    bits_ |= __builtin_bswap64(load<std::uint64_t>(next_)) >> ready_;
    next_ += (63 - ready_) / 8;
    ready_ |= 56;
  }
  [[nodiscard]] std::uint64_t peek() const { return bits_; }
  void skip(unsigned count) {
    bits_ <<= count;
    ready_ -= count;
  }
  [[nodiscard]] std::size_t bytes_begun() const {
    return static_cast<std::size_t>(next_ - begin_) - ready_ / 8;
  }

 private:
  const std::uint8_t* begin_;
  const std::uint8_t* next_;
  std::uint64_t bits_ = 0;
  unsigned ready_ = 0;
};

struct BlockCodes {
  const Code* dc;
  const Code* ac;
};

[[gnu::always_inline]] inline bool skip_block(BitReader& reader, BlockCodes codes) {
  reader.refill();
  Step step = codes.dc->single(reader.peek());
  if (step.coefficients == Step::unknown) return false;
  reader.skip(step.bits);
  unsigned passed = 1;
  const auto skip_run = [&] {
    step = codes.ac->run(reader.peek());
    if (passed + step.coefficients >= coefficients) return false;
    reader.skip(step.bits);
    passed += step.coefficients;
    return true;
  };
  while (passed < coefficients) {
    do reader.refill();
    while (skip_run() && skip_run());  // NOLINT(misc-redundant-expression): one refill feeds two
    reader.refill();
    // A full block has no code for its end, so a run may reach into the next.
    if (passed + step.passed() >= coefficients) step = codes.ac->single(reader.peek());
    reader.skip(step.bits);
    if (step.coefficients >= Step::ends_block) return true;
    passed += step.coefficients;
  }
  return passed == coefficients;
}

/// Whether `data` is exactly that many units.
bool skip_units(std::span<const std::uint8_t> data, std::span<const BlockCodes> unit,
                std::uint64_t count) {
  BitReader reader(data.data());
  for (; count != 0; --count) {
    for (const BlockCodes codes : unit) {
      if (!skip_block(reader, codes) || reader.bytes_begun() > data.size()) return false;
    }
  }
  return reader.bytes_begun() == data.size();
}

/// Moves the bytes up to the next marker into `data`, and returns the marker; 0 if there is none.
int take_segment(std::span<const std::uint8_t>& rest, Array<std::uint8_t>& data) {
  data.clear();
  int marker = 0;
  while (marker == 0 && rest.size() >= 2) {
    const auto* const found =
        static_cast<const std::uint8_t*>(std::memchr(rest.data(), 0xff, rest.size() - 1));
    if (found == nullptr) break;
    marker = found[1];  // After 0xff, a zero means that byte itself.
    data.append({rest.data(), found + (marker == 0 ? 1 : 0)});
    rest = rest.subspan(static_cast<std::size_t>(found + 2 - rest.data()));
  }
  std::fill_n(data.room(padding), padding, 0);
  return marker;
}

}  // namespace

bool is_flawless_scan(const jpeg_decompress_struct& jpeg) {
  std::span<const std::uint8_t> rest(jpeg.src->next_input_byte, jpeg.src->bytes_in_buffer);
  if (jpeg.progressive_mode != 0 || jpeg.arith_code != 0 || jpeg.unread_marker != 0 ||
      jpeg.input_scan_number != 1 || jpeg.comps_in_scan != jpeg.num_components ||
      rest.size() < shortest_scan) {
    return false;
  }
  // Most files have the standard's tables, so the last file's are kept.
  thread_local std::array<std::unique_ptr<Code>, std::size_t{2} * NUM_HUFF_TBLS> kept;
  const auto code_of = [&](bool is_ac, int number) {
    const JHUFF_TBL& table = *(is_ac ? jpeg.ac_huff_tbl_ptrs : jpeg.dc_huff_tbl_ptrs)[number];
    std::unique_ptr<Code>& code = kept[number * 2 + (is_ac ? 1 : 0)];
    if (!code || !code->is_made_from(table)) code = std::make_unique<Code>(table, is_ac);
    return code.get();
  };
  std::vector<BlockCodes> unit;
  for (const int component : std::span(jpeg.MCU_membership, jpeg.blocks_in_MCU)) {
    const jpeg_component_info& info = *jpeg.cur_comp_info[component];
    unit.push_back({code_of(false, info.dc_tbl_no), code_of(true, info.ac_tbl_no)});
  }

  Array<std::uint8_t> data;
  data.room(rest.size() + padding);
  std::uint64_t left = std::uint64_t{jpeg.MCUs_per_row} * jpeg.MCU_rows_in_scan;
  for (int restart = 0; left != 0; restart = (restart + 1) % 8) {
    const std::uint64_t count =
        jpeg.restart_interval == 0 ? left : std::min<std::uint64_t>(left, jpeg.restart_interval);
    left -= count;
    const int marker = take_segment(rest, data);
    if (marker != (left == 0 ? JPEG_EOI : JPEG_RST0 + restart) || !skip_units(data, unit, count))
      return false;
  }
  return true;
}

}  // namespace tfkeep::formats
