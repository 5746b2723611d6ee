#include "formats/torch/pickle.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

using PickleKind = PickleValue::Kind;

/// Those of protocols 1 to 5, under Python's names. PyTorch cannot save with protocol 0.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  Dup = '2',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  Int = 'I',
  BinInt = 'J',
  BinInt1 = 'K',
  Long = 'L',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Dict = 'd',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  List = 'l',
  Obj = 'o',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj,
  Ext1,
  Ext2,
  Ext4,
  Tuple1,
  Tuple2,
  Tuple3,
  NewTrue,
  NewFalse,
  Long1,
  Long4,
  ShortBinUnicode,
  BinUnicode8,
  BinBytes8,
  EmptySet,
  AddItems,
  FrozenSet,
  NewObjEx,
  StackGlobal,
  Memoize,
  Frame,
  ByteArray8,
};

class PickleParser {
 public:
  PickleParser(const StoredRange& range, std::uint64_t start, const Path& path)
      : range_(range), path_(path), position_(start) {}

  Pickle parse() {
    for (Opcode opcode; (opcode = take<Opcode>()) != Opcode::Stop;) execute(opcode);
    pickle_.root = pop();
    pickle_.end = position_;
    return std::move(pickle_);
  }

 private:
  void execute(Opcode opcode) {
    using enum Opcode;
    using U8 = std::uint8_t;
    using U32 = std::uint32_t;
    using U64 = std::uint64_t;
    // clang-format off
    switch (opcode) {
      case Proto: return skip(1);
      case Frame: return skip(8);
      case Mark: charge(sizeof(std::size_t)); return marks_.push_back(stack_.size());
      case Pop: return pop_value_or_mark();
      case PopMark: return drop(count_since_mark());
      case Dup: return push(top());

      case None: return push({});
      case NewTrue: return push({PickleKind::Bool, 1});
      case NewFalse: return push({PickleKind::Bool, 0});
      case BinInt1: return push({PickleKind::Integer, take<U8>()});
      case BinInt2: return push({PickleKind::Integer, take<std::uint16_t>()});
      case BinInt: return push({PickleKind::Integer, take<std::int32_t>()});
      case Long1: return push_long(take<U8>());
      case Long4: return push_long(take<U32>());
      case Int: case Long: return push_decimal(take_line());
      case BinFloat:
        return push({PickleKind::Float, static_cast<std::int64_t>(__builtin_bswap64(take<U64>()))});

      case ShortBinUnicode: return push_text(PickleKind::Text, take<U8>());
      case BinUnicode: return push_text(PickleKind::Text, take<U32>());
      case BinUnicode8: return push_text(PickleKind::Text, take<U64>());
      case ShortBinBytes: case ShortBinString: return push_text(PickleKind::Bytes, take<U8>());
      case BinBytes: case BinString: return push_text(PickleKind::Bytes, take<U32>());
      case BinBytes8: case ByteArray8: return push_text(PickleKind::Bytes, take<U64>());

      case EmptyTuple: return gather(PickleKind::Tuple, 0);
      case Tuple1: return gather(PickleKind::Tuple, 1);
      case Tuple2: return gather(PickleKind::Tuple, 2);
      case Tuple3: return gather(PickleKind::Tuple, 3);
      case Tuple: return gather(PickleKind::Tuple, count_since_mark());
      case EmptyList: return gather(PickleKind::List, 0);
      case List: return gather(PickleKind::List, count_since_mark());
      case EmptySet: return gather(PickleKind::Set, 0);
      case FrozenSet: return gather(PickleKind::Set, count_since_mark());
      case EmptyDict: return gather(PickleKind::Dict, 0);
      case Dict: return gather(PickleKind::Dict, count_since_mark());
      case Append: return extend(PickleKind::List, 1);
      case Appends: return extend(PickleKind::List, count_since_mark());
      case AddItems: return extend(PickleKind::Set, count_since_mark());
      case SetItem: return extend(PickleKind::Dict, 2);
      case SetItems: return extend(PickleKind::Dict, count_since_mark());

      case BinPut: return remember(take<U8>());
      case LongBinPut: return remember(take<U32>());
      case Memoize: return remember(memo_.size());
      case BinGet: return recall(take<U8>());
      case LongBinGet: return recall(take<U32>());

      case Global: return push_named_global();
      case StackGlobal: return push_stacked_global();
      case Ext1: return push_global(fmt::format("extension {}", take<U8>()));
      case Ext2: return push_global(fmt::format("extension {}", take<std::uint16_t>()));
      case Ext4: return push_global(fmt::format("extension {}", take<U32>()));
      case Reduce: case NewObj: return call();
      case NewObjEx: drop(1); return call();  // Without the keyword arguments.
      case Obj: gather(PickleKind::Tuple, count_since_mark() - 1); return call();
      case Build: return build();
      case BinPersId: pickle_.persistent_ids.push_back(top()); return gather(PickleKind::Persistent, 1);
      default: damaged(fmt::format("{:#04x} is no instruction", static_cast<int>(opcode)));
    }
    // clang-format on
  }

  // Reading.

  [[noreturn]] void damaged(const std::string& fault) const {
    throw_damaged(path_, range_.offset + position_, "the pickle is damaged: " + fault);
  }

  void require_bytes(std::uint64_t count) const {
    if (count <= range_.size - position_) return;
    throw_damaged(path_, range_.offset + range_.size, "the pickle stops before its end",
                  ErrorCode::Truncated);
  }

  void skip(std::uint64_t count) {
    require_bytes(count);
    position_ += count;
  }

  /// Valid until the next call.
  std::string_view take_bytes(std::size_t count) {
    constexpr std::uint64_t buffer_size = 64 << 10;
    require_bytes(count);
    if (position_ < buffered_at_ || position_ + count > buffered_at_ + buffer_.size()) {
      throw_if_interrupted();
      buffered_at_ = position_;
      buffer_.resize(std::min(buffer_size, range_.size - position_));
      range_.file->read_exactly(range_.offset + position_,
                                std::as_writable_bytes(std::span(buffer_)));
    }
    position_ += count;
    return std::string_view(buffer_).substr(position_ - count - buffered_at_, count);
  }

  template <class Number>
  Number take() {
    return load<Number>(take_bytes(sizeof(Number)).data());
  }

  std::string take_line() {
    std::string line;
    for (char letter; (letter = take<char>()) != '\n'; line += letter) {
      if (line.size() == longest_held_pickle_text) damaged("a line has no end");
    }
    return line;
  }

  // The stack.

  void charge(std::uint64_t bytes) {
    memory_ += bytes;
    if (memory_ <= most_pickle_memory) return;
    throw Error(ErrorCode::Unsupported, Location{path_},
                fmt::format("its Python objects pass the limit of {} in memory",
                            byte_size(most_pickle_memory)),
                "save long lists of numbers as tensors, or split the checkpoint");
  }

  void push(PickleValue value) {
    if (stack_.size() == stack_.capacity()) charge(stack_.size() * sizeof value);
    stack_.push_back(value);
  }

  void require_values(std::size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back()))
      damaged("an instruction lacks its values");
  }

  [[nodiscard]] PickleValue top() const {
    require_values(1);
    return stack_.back();
  }

  void drop(std::size_t count) {
    require_values(count);
    stack_.resize(stack_.size() - count);
  }

  PickleValue pop() {
    const PickleValue value = top();
    drop(1);
    return value;
  }

  void pop_value_or_mark() {
    !marks_.empty() && marks_.back() == stack_.size() ? marks_.pop_back() : drop(1);
  }

  /// Removes the last mark.
  std::size_t count_since_mark() {
    if (marks_.empty()) damaged("an instruction lacks its mark");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(std::size_t index) {
    if (index >= memo_.size()) {
      // Python numbers them in order, from 0 or 1.
      if (index > position_) damaged("a value is numbered out of turn");
      charge((index + 1 - memo_.size()) * sizeof(PickleValue));
      memo_.resize(index + 1);
    }
    memo_[index] = top();
  }

  void recall(std::size_t index) {
    if (index >= memo_.size()) damaged("it refers to a value that it has not made");
    push(memo_[index]);
  }

  // Values.

  void push_long(std::uint32_t size) {
    if (size > sizeof(std::int64_t)) {
      skip(size);
      return push({PickleKind::LargeInteger});
    }
    const std::string_view bytes = take_bytes(size);
    std::int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    push({PickleKind::Integer, number});
  }

  void push_decimal(const std::string& digits) {
    std::int64_t number = 0;
    const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    const bool is_bool = digits == "00" || digits == "01";
    push({fault != std::errc{} ? PickleKind::LargeInteger
          : is_bool            ? PickleKind::Bool
                               : PickleKind::Integer,
          number});
  }

  void add_text(PickleKind kind, PickleText text) {
    charge(sizeof text + text.start.size());
    push({kind, std::ssize(pickle_.texts)});
    pickle_.texts.push_back(std::move(text));
  }

  void push_text(PickleKind kind, std::uint64_t size) {
    require_bytes(size);
    const std::uint64_t offset = position_;
    std::string start(take_bytes(std::min<std::uint64_t>(size, longest_held_pickle_text)));
    position_ = offset + size;
    add_text(kind, {std::move(start), offset, size});
  }

  void push_global(std::string name) { add_text(PickleKind::Global, {std::move(name)}); }

  void push_named_global() {
    const std::string module = take_line();
    push_global(module + "." + take_line());
  }

  void push_stacked_global() {
    const std::string_view name = pickle_.text(pop());
    push_global(fmt::format("{}.{}", pickle_.text(pop()), name));
  }

  void move_values(PickleKind kind, std::size_t count, std::vector<PickleValue>& items) {
    constexpr std::size_t allocation_overhead = 16;
    require_values(count);
    if (kind == PickleKind::Dict && count % 2 != 0) damaged("a key has no value");
    const std::size_t had = items.capacity();
    items.insert(items.end(), stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    charge((items.capacity() - had) * sizeof(PickleValue) + (had == 0 ? allocation_overhead : 0));
    drop(count);
  }

  /// Makes a container of the last `count` values.
  void gather(PickleKind kind, std::size_t count) {
    charge(sizeof(std::vector<PickleValue>));
    move_values(kind, count, pickle_.containers.emplace_back());
    push({kind, std::ssize(pickle_.containers) - 1});
  }

  /// Adds the last `count` values to the one before them.
  void extend(PickleKind kind, std::size_t count) {
    require_values(count + 1);
    const PickleValue target = stack_[stack_.size() - count - 1];
    const auto place = static_cast<std::size_t>(target.number);
    if (target.kind == kind) return move_values(kind, count, pickle_.containers[place]);
    if (target.kind != PickleKind::Object) damaged("it adds items to what cannot hold them");
    PickleObject& object = pickle_.objects[place];
    move_values(kind, count, kind == PickleKind::Dict ? object.entries : object.appended);
  }

  void call() {
    const PickleValue arguments = pop();
    PickleObject& object = pickle_.objects.emplace_back(PickleObject{pop(), arguments});
    charge(sizeof object);
    push({PickleKind::Object, std::ssize(pickle_.objects) - 1});
    if (pickle_.text(object.callable) != "collections.OrderedDict") return;
    // Python 2 gives an OrderedDict its items as a list of pairs.
    for (const PickleValue list : pickle_.items(arguments)) {
      charge(pickle_.items(list).size() * 4 * sizeof(PickleValue) + 1);
      for (const PickleValue pair : pickle_.items(list)) {
        const std::span<const PickleValue> two = pickle_.items(pair);
        if (two.size() == 2) object.entries.insert(object.entries.end(), two.begin(), two.end());
      }
    }
  }

  void build() {
    const PickleValue state = pop();
    if (top().kind != PickleKind::Object) damaged("it gives a state to what is no object");
    pickle_.objects[static_cast<std::size_t>(top().number)].state = state;
  }

  const StoredRange& range_;
  const Path& path_;
  std::uint64_t position_;
  std::string buffer_;
  std::uint64_t buffered_at_ = 0;
  std::vector<PickleValue> stack_;
  std::vector<std::size_t> marks_;
  std::deque<PickleValue> memo_;
  std::uint64_t memory_ = 0;
  Pickle pickle_;
};

}  // namespace

const PickleText* Pickle::stored_text(PickleValue value) const {
  const bool has_text = value.kind >= PickleKind::Text && value.kind <= PickleKind::Global;
  return has_text ? &texts[static_cast<std::size_t>(value.number)] : nullptr;
}

std::string_view Pickle::text(PickleValue value) const {
  const PickleText* const stored = stored_text(value);
  return stored != nullptr ? stored->start : std::string_view();
}

std::span<const PickleValue> Pickle::items(PickleValue value) const {
  if (value.kind < PickleKind::Tuple || value.kind > PickleKind::Persistent) return {};
  return containers[static_cast<std::size_t>(value.number)];
}

const PickleObject* Pickle::object(PickleValue value) const {
  return value.kind == PickleKind::Object ? &objects[static_cast<std::size_t>(value.number)]
                                          : nullptr;
}

std::string_view Pickle::maker_of(PickleValue value) const {
  const PickleObject* const made = object(value);
  return made != nullptr ? text(made->callable) : std::string_view();
}

std::span<const PickleValue> Pickle::entries(PickleValue value) const {
  if (const PickleObject* const made = object(value)) return made->entries;
  return value.kind == PickleKind::Dict ? items(value) : std::span<const PickleValue>();
}

const PickleValue* Pickle::find(PickleValue dict, std::string_view key) const {
  const std::span<const PickleValue> pairs = entries(dict);
  for (std::size_t at = 0; at < pairs.size(); at += 2) {
    if (text(pairs[at]) == key) return &pairs[at + 1];
  }
  return nullptr;
}

Pickle parse_pickle(const StoredRange& range, std::uint64_t start, const Path& path) {
  return PickleParser(range, start, path).parse();
}

}  // namespace tfkeep::formats
