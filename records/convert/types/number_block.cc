#include "records/convert/types/number_block.h"

#include "base/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "records/convert/types/number_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::records::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::ScalableTag<std::uint64_t>;
using RealTag = hn::ScalableTag<double>;
using Words = hn::Vec<WordTag>;  // Eight characters or digits in each lane, the first lowest.
using Reals = hn::Vec<RealTag>;
using Flags = hn::Mask<WordTag>;

HWY_INLINE Words all(std::uint64_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Words each_byte(std::uint8_t value) { return all(0x0101010101010101U * value); }
HWY_INLINE Reals real(double value) { return hn::Set(RealTag(), value); }
HWY_INLINE Words bits_of(Reals values) { return hn::BitCast(WordTag(), values); }
HWY_INLINE Reals from_bits(Words bits) { return hn::BitCast(RealTag(), bits); }
HWY_INLINE Words where(Flags flags, std::uint64_t value) {
  return hn::IfThenElseZero(flags, all(value));
}
HWY_INLINE Flags differs(Words values, std::uint64_t value) {
  return hn::Not(values == all(value));
}

/// These two shift by up to 8 bytes, which one shift cannot on every processor.
HWY_INLINE Words bytes_up(Words words, Words count) {
  return words << hn::ShiftLeft<2>(count) << hn::ShiftLeft<2>(count);
}
HWY_INLINE Words bytes_down(Words words, Words count) {
  return words >> hn::ShiftLeft<2>(count) >> hn::ShiftLeft<2>(count);
}

/// Whole numbers below 2^52 are the low bits of that power plus themselves.
HWY_INLINE Reals to_reals(Words whole) {
  return from_bits(whole | bits_of(real(0x1p52))) - real(0x1p52);
}
HWY_INLINE Words to_words(Reals whole) {
  return bits_of(whole + real(0x1p52)) ^ bits_of(real(0x1p52));
}

/// The top bit of each byte that is no digit.
HWY_INLINE Words not_digits(Words digits) {
  return ((digits + each_byte(0x76)) | digits) & each_byte(0x80);
}

HWY_INLINE Reals value_of(Words digits) {
  const Words pairs = (hn::ShiftLeft<3>(digits) + digits + digits + hn::ShiftRight<8>(digits)) &
                      all(0x00ff00ff00ff00ff);
  const Words fours = hn::ShiftLeft<6>(pairs) + hn::ShiftLeft<5>(pairs) + hn::ShiftLeft<2>(pairs) +
                      hn::ShiftRight<16>(pairs);
  return to_reals(fours & all(0xffff)) * real(1e4) +
         to_reals(hn::ShiftRight<32>(fours) & all(0xffff));
}

HWY_INLINE Reals factor(Words exponent, std::uint64_t bit, double power) {
  return hn::IfThenElse(hn::RebindMask(RealTag(), hn::TestBit(exponent, all(bit))), real(power),
                        real(1));
}

HWY_INLINE Reals ten_to(Words exponent) {
  return factor(exponent, 1, 1e1) * factor(exponent, 2, 1e2) *
         (factor(exponent, 4, 1e4) * factor(exponent, 8, 1e8));
}

/// How many digits there are up to the last that is not zero.
HWY_INLINE Words significant_count(Words digits) {
  Words seen = (digits + each_byte(0x7f)) & each_byte(0x80);
  seen = seen | hn::ShiftRight<8>(seen);
  seen = seen | hn::ShiftRight<16>(seen);
  return hn::PopulationCount(seen | hn::ShiftRight<32>(seen));
}

void read_numbers(NumberBlock& block, std::size_t count, formats::DecimalMarks marks) {
  const WordTag tag;
  for (std::size_t at = 0; at < count; at += hn::Lanes(tag)) {
    const Words shape = hn::Load(tag, &block.shapes[at]);
    const Words size = hn::ShiftRight<1>(shape);
    const Words first = hn::Load(tag, &block.first_words[at]) ^ each_byte('0');
    const Words second = hn::Load(tag, &block.second_words[at]) ^ each_byte('0');

    // Up to 8 digits lead. The rest follow a mark, or go on with a long integer.
    const Words stops = not_digits(first);
    const Words lead =
        hn::Min(hn::PopulationCount(hn::AndNot(stops, stops - all(1)) & each_byte(0x80)), size);
    const Words after = bytes_down(first, lead) | bytes_up(second, all(8) - lead);
    const Words mark = (after & all(0xff)) ^ all('0');
    const Flags has_mark =
        hn::And(lead < size, hn::Or(mark == all(static_cast<std::uint8_t>(marks.first)),
                                    mark == all(static_cast<std::uint8_t>(marks.second))));
    const Words rest_size = size - lead - where(has_mark, 1);
    const Words rest = hn::Min(rest_size, all(8));
    const Words rest_digits =
        bytes_up(hn::IfThenElse(
                     has_mark,
                     hn::ShiftRight<8>(after) | hn::ShiftLeft<56>(bytes_down(second, lead)), after),
                 all(8) - rest);

    const Reals before = value_of(bytes_up(first, all(8) - lead));
    const Reals mantissa = before * ten_to(rest) + value_of(rest_digits);
    const Words decimals = hn::IfThenElseZero(has_mark, rest);
    const Reals scale = ten_to(decimals);
    const Words exact = bits_of(mantissa / scale);
    // Rounds to float32's digits, ties to even.
    const Words nearest =
        hn::AndNot(all(0x1fffffff), exact + all(0x0fffffff) + (hn::ShiftRight<29>(exact) & all(1)));
    const Words last_zeros = hn::Min(all(8) - significant_count(rest_digits), decimals);
    const Flags is_rounded = hn::RebindMask(
        tag, ten_to(last_zeros) < hn::Abs(from_bits(nearest) * scale - mantissa) * real(2));

    const Flags starts_with_zero = (first & all(0xff)) == all(0);
    const Flags may_be_group =
        hn::AndNot(starts_with_zero, hn::And(decimals == all(3), lead < all(4)));
    const Words whole = all(formats::trait::integer) << (where(has_mark, 2) + where(is_rounded, 1));
    const Words traits =
        hn::IfThenElse(last_zeros == decimals, whole, all(formats::trait::fraction)) |
        where(is_rounded, formats::trait::rounded) |
        where(has_mark, formats::trait::point)
            << (where(may_be_group, 1) + where(mark == all(','), 2));
    const Flags is_odd = hn::Or(hn::Or(differs(not_digits(rest_digits), 0), lead == all(0)),
                                hn::And(starts_with_zero, all(1) < lead));
    const Flags is_long = hn::Or(all(8) < rest_size, all(15) < lead + rest);
    const Flags is_tie = hn::And(has_mark, (exact & all(0x1fffffff)) == all(0x10000000));
    const Flags is_unread = hn::Or(hn::Or(is_odd, is_long), is_tie);

    const Words sign = all(0) - (shape & all(1));
    const Words integer = hn::IfThenElse(has_mark, to_words(before), to_words(mantissa));
    hn::Store((integer ^ sign) - sign, tag, &block.integers[at]);
    hn::Store(from_bits(nearest | hn::ShiftLeft<63>(shape)), RealTag(), &block.reals[at]);
    hn::Store(hn::IfThenZeroElse(shape == all(0),
                                 hn::IfThenElse(is_unread, all(NumberBlock::unread), traits)),
              tag, &block.traits[at]);
  }
}

}  // namespace tfkeep::records::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::records {

void NumberBlock::read(std::size_t count, formats::DecimalMarks marks) {
  TFKEEP_SIMD_DISPATCH(read_numbers)(*this, count, marks);
}

}  // namespace tfkeep::records
#endif
