#include "tensor_bundle/bundle/string_coding.h"

#include <algorithm>
#include <limits>
#include <protozero/varint.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/tensor/tensor_stream.h"

namespace tfkeep::tensor_bundle {
namespace {

template <class Number>
std::string fixed_width(Number number, bool big_endian = false) {
  std::string bytes(sizeof number, '\0');
  store(bytes.data(), number);
  if (big_endian) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

void append_varint(std::string& out, std::uint64_t number) {
  protozero::write_varint(std::back_inserter(out), number);
}

/// A running checksum, of which a copy is stored now and then, and then counts towards it too.
struct RunningCrc {
  void add(std::string_view bytes) { value = formats::crc32c(bytes_of(bytes), value); }
  void add_length(std::uint64_t length, bool big_endian = false) {
    add(length > std::numeric_limits<std::uint32_t>::max()
            ? fixed_width(length, big_endian)
            : fixed_width(static_cast<std::uint32_t>(length), big_endian));
  }
  std::string seal(bool big_endian = false) {
    std::string stored = fixed_width(formats::mask(value), big_endian);
    add(stored);
    return stored;
  }
  std::uint32_t value = 0;
};

/// Reads a range of a file in order. Throws protozero::exception past its end.
class Cursor {
 public:
  Cursor(const formats::StoredRange& range, std::uint64_t start) : range_(range), fetched_(start) {}

  [[nodiscard]] std::uint64_t position() const { return fetched_ - (end_ - at_); }

  std::uint64_t varint() {
    if (end_ - at_ < protozero::max_varint_length && fetched_ < range_.size) {
      const std::uint64_t start = position();
      const std::size_t count = std::min<std::uint64_t>(sizeof buffer_, range_.size - start);
      range_.file->read_exactly(range_.offset + start,
                                std::as_writable_bytes(std::span(buffer_, count)));
      fetched_ = start + count;
      at_ = buffer_;
      end_ = buffer_ + count;
    }
    return protozero::decode_varint(&at_, end_);
  }

  std::string take(std::uint64_t size) {
    if (size > range_.size - position()) throw protozero::end_of_buffer_exception();
    std::string bytes(at_, std::min<std::uint64_t>(size, end_ - at_));
    const std::size_t held = bytes.size();
    at_ += held;
    if (held == size) return bytes;
    bytes.resize(size);
    range_.file->read_exactly(range_.offset + fetched_,
                              std::as_writable_bytes(std::span(bytes)).subspan(held));
    fetched_ += size - held;
    return bytes;
  }

 private:
  const formats::StoredRange& range_;
  std::uint64_t fetched_;
  char buffer_[16384];
  const char* at_ = buffer_;
  const char* end_ = buffer_;
};

std::optional<formats::MaskedCrc> read_variants(const formats::StoredRange& stored,
                                                std::uint64_t count,
                                                std::vector<std::string>& elements) {
  Cursor cursor(stored, 0);
  RunningCrc crc;
  while (elements.size() < count) {
    const std::string& element = elements.emplace_back(cursor.take(cursor.varint()));
    crc.add(fixed_width<std::uint64_t>(element.size()));
    crc.add(element);
    if (cursor.take(sizeof crc.value) != crc.seal()) return std::nullopt;
  }
  if (cursor.position() != stored.size) return std::nullopt;
  return formats::mask(crc.value);
}

/// Checks the lengths once, and keeps only enough marks among them to find any element again.
class StringPiece final : public PieceReader {
 public:
  StringPiece(std::uint64_t count, formats::StoredRange stored, StringCheck check)
      : stored_(std::move(stored)), check_(std::move(check)) {
    Cursor cursor(stored_, 0);
    RunningCrc crc;
    for (std::uint64_t index = 0; index < count; ++index) {
      if (index % mark_spacing == 0) marks_.push_back({cursor.position(), text_size_});
      const std::uint64_t length = cursor.varint();
      if (length > stored_.size - text_size_) check_(std::nullopt);
      crc.add_length(length, stored_.big_endian);
      text_size_ += length;
    }
    if (cursor.take(sizeof crc.value) != crc.seal(stored_.big_endian) ||
        cursor.position() + text_size_ != stored_.size)
      check_(std::nullopt);
    text_ = formats::piece_in_file(
        {stored_.file, stored_.offset + cursor.position(), text_size_, false,
         formats::RangeChecksum{formats::crc32c, formats::crc32c_join, crc.value,
                                [this](std::uint32_t whole) { check_(formats::mask(whole)); }}});
  }

  void read(std::uint64_t first, const Tensor& target) override {
    if (target.element_count() == 0) return;
    const std::vector<std::uint64_t> bounds = bounds_of(first, target.element_count());
    const Buffer text(bounds.back() - bounds[0]);
    text_->read(bounds[0],
                Tensor::view_of_bytes(DType::UInt8, {static_cast<std::int64_t>(text.size())},
                                      text.bytes()));
    const std::span<std::string> elements = target.mutable_strings();
    for (std::size_t index = 0; index < elements.size(); ++index) {
      elements[index] = text_of(text.bytes())
                            .substr(bounds[index] - bounds[0], bounds[index + 1] - bounds[index]);
    }
  }

  void verify() override { text_->verify(); }

 private:
  static constexpr std::uint64_t mark_spacing = 1024;

  /// Where an element's length is stored, and where it starts in the text.
  struct Mark {
    std::uint64_t length_at;
    std::uint64_t text_at;
  };

  /// Where each of those elements starts in the text, and where the last ends.
  [[nodiscard]] std::vector<std::uint64_t> bounds_of(std::uint64_t first, std::size_t count) const {
    const Mark& mark = marks_[first / mark_spacing];
    const std::size_t skipped = first % mark_spacing;
    Cursor cursor(stored_, mark.length_at);
    std::vector<std::uint64_t> bounds{mark.text_at};
    // These fail only if the file has changed since its lengths were checked.
    try {
      while (bounds.size() <= skipped + count) {
        const std::uint64_t length = cursor.varint();
        if (length > text_size_ - bounds.back()) check_(std::nullopt);
        bounds.push_back(bounds.back() + length);
      }
    } catch (const protozero::exception&) {
      check_(std::nullopt);
    }
    bounds.erase(bounds.begin(), bounds.begin() + static_cast<std::ptrdiff_t>(skipped));
    return bounds;
  }

  formats::StoredRange stored_;
  StringCheck check_;
  std::vector<Mark> marks_;
  std::uint64_t text_size_ = 0;
  std::unique_ptr<PieceReader> text_;
};

}  // namespace

formats::MaskedCrc encode_strings(DType dtype, const StringParts& parts,
                                  const std::function<void(Bytes)>& write) {
  RunningCrc crc;
  const bool variants = dtype == DType::Variant;
  std::string lengths;
  if (!variants) {
    parts([&](const Tensor& part) {
      lengths.clear();
      for (const std::string& element : part.strings()) {
        append_varint(lengths, element.size());
        crc.add_length(element.size());
      }
      write(bytes_of(lengths));
    });
    write(bytes_of(crc.seal()));
  }
  parts([&](const Tensor& part) {
    for (const std::string& element : part.strings()) {
      if (variants) {
        lengths.clear();
        append_varint(lengths, element.size());
        write(bytes_of(lengths));
        crc.add(fixed_width<std::uint64_t>(element.size()));
      }
      write(bytes_of(element));
      crc.add(element);
      if (variants) write(bytes_of(crc.seal()));
    }
  });
  return formats::mask(crc.value);
}

std::unique_ptr<PieceReader> stored_strings(DType dtype, std::uint64_t count,
                                            formats::StoredRange stored, const StringCheck& check) {
  std::vector<std::string> variants;
  try {
    if (dtype == DType::String)
      return std::make_unique<StringPiece>(count, std::move(stored), check);
    check(read_variants(stored, count, variants));
  } catch (const protozero::exception&) {
    check(std::nullopt);
  }
  return piece_in_memory(Tensor::of_strings(std::move(variants), std::nullopt, dtype));
}

}  // namespace tfkeep::tensor_bundle
