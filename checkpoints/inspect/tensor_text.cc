#include <tfkeep/tensor_text.h>

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "formats/text/json/json_writer.h"
#include "kernels/cast/blocks.h"

namespace tfkeep {
namespace {

constexpr std::size_t longest_shown_string = 200;
constexpr std::int64_t edge_items = 3;
/// Each window verifies the tensor again, so they are as large as memory allows.
constexpr std::size_t window_size = std::size_t{1} << 20;

/// The float with the fewest digits that `dtype` rounds to the same value.
float simplest_equal(float value, DType dtype) {
  constexpr int most_digits = 5;  // Enough for any float of 16 bits.
  for (int decimals = 0; decimals < most_digits && std::isfinite(value); ++decimals) {
    char text[32];
    float simpler = 0;
    const auto end =
        std::to_chars(text, std::end(text), value, std::chars_format::scientific, decimals);
    std::from_chars(text, end.ptr, simpler);
    std::byte stored[2];
    float again = 0;
    kernels::store_numbers(&simpler, 1, dtype, stored);
    kernels::load_numbers(dtype, stored, 1, &again);
    const bool changes_whole_number = simpler != value && value == std::trunc(value);
    if (again == value && !changes_whole_number) return simpler;
  }
  return value;
}

template <class Value>
std::string as_json(const Value& value) {
  std::string text;
  formats::JsonWriter(text).value(value);
  return text;
}

template <class Float>
std::string float_text(Float value, bool json) {
  if (json) return as_json(value);
  std::string text = fmt::format("{}", std::isnan(value) ? std::abs(value) : value);
  const bool looks_like_integer = text.find_first_of(".en") == std::string::npos;  // n: nan, inf
  return looks_like_integer ? text + "." : text;
}

template <class Float>
void add_floats(std::vector<std::string>& texts, const Tensor& tensor, bool json) {
  const std::size_t parts = kernels::parts_of(tensor.dtype());
  std::vector<Float> numbers(tensor.element_count() * parts);
  kernels::load_numbers(tensor.dtype(), tensor.bytes().data(), numbers.size(), numbers.data());
  for (std::size_t at = 0; at < numbers.size(); at += parts) {
    // JSON's readers do not know the dtype, so they get the exact value.
    if (dtype_size(tensor.dtype()) <= 2 && !json)
      numbers[at] = simplest_equal(static_cast<float>(numbers[at]), tensor.dtype());
    std::string text = float_text(numbers[at], json);
    if (parts == 2) {
      const std::string imaginary = float_text(numbers[at + 1], json);
      text = json ? fmt::format("[{},{}]", text, imaginary)
                  : fmt::format("{}{}{}j", text, imaginary.starts_with('-') ? "" : "+", imaginary);
    }
    texts.push_back(std::move(text));
  }
}

template <class Integer>
void add_integers(std::vector<std::string>& texts, const Tensor& tensor) {
  const Tensor wide = cast(tensor, dtype_of<Integer>());
  for (const Integer value : wide.values<Integer>()) texts.push_back(std::to_string(value));
}

std::string string_text(std::string_view value, const PrintOptions& options) {
  if (options.notation == PrintOptions::Notation::Json) {
    std::string text;
    formats::JsonWriter(text).bytes(value);
    return text;
  }
  if (options.threshold == 0 || value.size() <= longest_shown_string) return quote(value);
  return fmt::format("{}... ({})", quote(value.substr(0, longest_shown_string)),
                     counted(value.size(), "byte"));
}

/// JSON has a complex number as [real, imaginary].
std::vector<std::string> element_texts(const Tensor& tensor, const PrintOptions& options) {
  const bool json = options.notation == PrintOptions::Notation::Json;
  std::vector<std::string> texts;
  texts.reserve(tensor.element_count());
  switch (dtype_kind(tensor.dtype())) {
    case DTypeKind::Strings:
      for (const std::string& value : tensor.strings())
        texts.push_back(string_text(value, options));
      break;
    case DTypeKind::Bool:
      for (const std::byte value : tensor.bytes()) {
        const bool set = value != std::byte{0};
        texts.push_back(json ? as_json(set) : set ? "True" : "False");
      }
      break;
    case DTypeKind::Signed:
      add_integers<std::int64_t>(texts, tensor);
      break;
    case DTypeKind::Unsigned:
      add_integers<std::uint64_t>(texts, tensor);
      break;
    default:
      const bool as_float =
          kernels::fits_float(tensor.dtype()) && !(json && dtype_size(tensor.dtype()) <= 2);
      const auto add = as_float ? add_floats<float> : add_floats<double>;
      add(texts, tensor, json);
  }
  return texts;
}

/// Walks the elements to show in order: all of an axis, or only its two ends.
class ShownElements {
 public:
  ShownElements(const Selection& selection, const Shape& whole, bool summarize) {
    std::int64_t stride = 1;
    for (std::size_t axis = whole.rank(); axis-- > 0; stride *= whole[axis]) {
      const Selection::Axis& picked = selection.axes[axis];
      position_ += picked.start * stride;
      if (!picked.dropped)
        axes_.insert(axes_.begin(), {picked.count, picked.step * stride,
                                     summarize && picked.count > 2 * edge_items});
    }
  }

  /// What lies between one element and the next.
  struct Step {
    std::size_t closed = 0;  ///< How many axes end.
    bool skips = false;
    bool last = false;
  };

  [[nodiscard]] std::size_t rank() const { return axes_.size(); }
  [[nodiscard]] std::uint64_t position() const { return static_cast<std::uint64_t>(position_); }

  Step advance() {
    Step step;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis, ++step.closed) {
      step.skips = axis->cut && axis->at == edge_items - 1;
      const std::int64_t next =
          step.skips ? axis->count - edge_items : (axis->at + 1) % axis->count;
      position_ += (next - axis->at) * axis->stride;
      axis->at = next;
      if (next != 0) return step;
    }
    step.last = true;
    return step;
  }

 private:
  struct Axis {
    std::int64_t count;
    std::int64_t stride;
    bool cut;
    std::int64_t at = 0;
  };
  std::vector<Axis> axes_;
  std::int64_t position_ = 0;
};

/// NumPy's layout: floats line up at their points, and rows wrap.
class NumPyLayout {
 public:
  NumPyLayout(std::size_t rank, std::size_t line_width, DType dtype)
      : rank_(rank), line_width_(line_width), kind_(dtype_kind(dtype)) {}

  void measure(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      if (kind_ == DTypeKind::Strings) return;
      before_ = std::max(before_, whole_part(text));
      after_ = std::max(after_, text.size() - whole_part(text));
    }
  }

  void add(std::string& out, const std::string& text, ShownElements::Step step) {
    std::string padded = text;
    if (kind_ != DTypeKind::Strings) {
      padded.insert(0, before_ - whole_part(text), ' ').resize(before_ + after_, ' ');
    }
    add_word(out, padded);
    if (step.skips && step.closed == 0) add_word(out, "...");
    if (step.closed == 0) return;
    out.append(step.closed, ']');
    column_ = 0;
    if (step.last) return;
    const std::string gap = std::string(step.closed, '\n') + std::string(rank_ - step.closed, ' ');
    out += step.skips ? gap + "..." + gap : gap;
    out.append(step.closed, '[');
  }

 private:
  [[nodiscard]] std::size_t whole_part(const std::string& text) const {
    return kind_ == DTypeKind::Float ? std::min(text.find_first_of(".e"), text.size())
                                     : text.size();
  }

  void add_word(std::string& out, const std::string& word) {
    if (column_ > 0 && 2 * rank_ + column_ + word.size() > line_width_) {
      out.erase(out.find_last_not_of(' ') + 1);
      out += '\n' + std::string(rank_, ' ');
      column_ = 0;
    }
    if (column_ > 0) out += ' ';
    out += word;
    column_ += word.size() + 1;
  }

  std::size_t rank_;
  std::size_t line_width_;
  DTypeKind kind_;
  std::size_t before_ = 0;
  std::size_t after_ = 0;
  std::size_t column_ = 0;
};

}  // namespace

void print_tensor(const TensorSource& source, std::string_view name, const Selection& selection,
                  const PrintOptions& options, const std::function<void(std::string_view)>& write) {
  const TensorInfo& tensor = source.info(name);
  if (selection.axes.size() != tensor.shape.rank())
    refuse("the selection was not made for the shape " + tensor.shape.to_string());
  const std::uint64_t count = selection.shape().element_count();
  if (count == 0) return write("[]");
  const bool json = options.notation == PrintOptions::Notation::Json;
  ShownElements shown(selection, tensor.shape,
                      !json && options.threshold != 0 && count > options.threshold);
  NumPyLayout layout(shown.rank(), options.line_width, tensor.dtype);

  std::string out(shown.rank(), '[');
  for (bool done = false; !done;) {
    std::vector<std::uint64_t> positions;
    for (ShownElements ahead = shown; positions.size() < window_size;) {
      positions.push_back(ahead.position());
      if (ahead.advance().last) break;
    }
    const std::vector<std::string> texts =
        element_texts(source.read_elements(name, positions), options);
    layout.measure(texts);
    for (const std::string& text : texts) {
      const ShownElements::Step step = shown.advance();
      done = step.last;
      if (!json) {
        layout.add(out, text, step);
        continue;
      }
      out.append(text).append(step.closed, ']');
      if (!done) out.append(",").append(step.closed, '[');
    }
    write(std::exchange(out, {}));
  }
}

}  // namespace tfkeep
