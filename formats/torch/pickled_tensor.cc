#include "formats/torch/pickled_tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "storage/scratch_file.h"

namespace tfkeep::formats {
namespace {

using PickleValues = std::span<const PickleValue>;

struct StorageClass {
  std::string_view name;
  std::optional<DType> dtype;
  std::size_t quantized_size = 0;
};

const StorageClass storage_classes[] = {{"FloatStorage", DType::Float32},
                                        {"DoubleStorage", DType::Float64},
                                        {"HalfStorage", DType::Float16},
                                        {"BFloat16Storage", DType::BFloat16},
                                        {"LongStorage", DType::Int64},
                                        {"IntStorage", DType::Int32},
                                        {"ShortStorage", DType::Int16},
                                        {"CharStorage", DType::Int8},
                                        {"ByteStorage", DType::UInt8},
                                        {"UntypedStorage", DType::UInt8},
                                        {"BoolStorage", DType::Bool},
                                        {"ComplexFloatStorage", DType::Complex64},
                                        {"ComplexDoubleStorage", DType::Complex128},
                                        {"QInt8Storage", {}, 1},
                                        {"QUInt8Storage", {}, 1},
                                        {"QUInt4x2Storage", {}, 1},
                                        {"QUInt2x4Storage", {}, 1},
                                        {"QInt32Storage", {}, 4}};

[[noreturn]] void wrong_arguments() {
  throw Error(ErrorCode::Corrupt, "it is not described as PyTorch or NumPy would",
              "copy the file again");
}

std::string_view unqualified(std::string_view global) {
  return global.substr(global.rfind('.') + 1);
}

PickleValue item_at(PickleValues values, std::size_t index) {
  if (index >= values.size()) wrong_arguments();
  return values[index];
}

PickleValues arguments_of(const Pickle& pickle, PickleValue call) {
  const PickleObject* const object = pickle.object(call);
  return object != nullptr ? pickle.items(object->arguments) : PickleValues();
}

std::uint64_t count_of(PickleValue value) {
  if (value.kind != PickleValue::Kind::Integer || value.number < 0) wrong_arguments();
  return static_cast<std::uint64_t>(value.number);
}

/// Of a tuple or a torch.Size.
std::vector<std::uint64_t> counts_of(const Pickle& pickle, PickleValue value) {
  if (pickle.maker_of(value) == "torch.Size") value = item_at(arguments_of(pickle, value), 0);
  if (value.kind != PickleValue::Kind::Tuple || pickle.items(value).size() > Shape::max_rank)
    wrong_arguments();
  std::vector<std::uint64_t> counts;
  for (const PickleValue item : pickle.items(value)) counts.push_back(count_of(item));
  return counts;
}

Shape pickled_shape(const Pickle& pickle, PickleValue value) {
  const std::vector<std::uint64_t> sizes = counts_of(pickle, value);
  return Shape(std::vector<std::int64_t>(sizes.begin(), sizes.end()));
}

std::optional<StorageId> storage_behind(const Pickle& pickle, PickleValue value) {
  if (value.kind != PickleValue::Kind::Persistent) return std::nullopt;
  return storage_id(pickle, pickle.items(value)[0]);
}

ForeignTensor foreign_tensor(const Pickle& pickle, std::string_view form, Shape shape,
                             PickleValues arguments) {
  constexpr std::size_t most_parts = 256;
  ForeignTensor tensor{std::string(form), std::move(shape)};
  std::vector<PickleValue> parts;
  const auto add = [&](PickleValues more) {
    more = more.first(std::min(more.size(), most_parts - parts.size()));
    parts.insert(parts.end(), more.begin(), more.end());
  };
  add(arguments);
  // NOLINTNEXTLINE(modernize-loop-convert): it grows meanwhile.
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (const auto storage = storage_behind(pickle, parts[at])) tensor.keys.push_back(storage->key);
    add(parts[at].kind == PickleValue::Kind::Tuple ? pickle.items(parts[at])
                                                   : arguments_of(pickle, parts[at]));
  }
  return tensor;
}

/// PyTorch names its dtypes as TensorFlow does, but packs those of under 8 bits in another way.
std::optional<DType> torch_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes()) {
    const bool is_packed = dtype >= DType::Int4;
    if (dtype_name(dtype) == name && dtype_size(dtype) != 0 && !is_packed) return dtype;
  }
  return std::nullopt;
}

/// Storage, offset, shape and strides; then requires_grad, hooks, perhaps a dtype, and flags.
PickledTensor rebuilt_view(const Pickle& pickle, PickleValues arguments, bool names_dtype) {
  constexpr std::size_t after_hooks = 6;
  const std::optional<StorageId> storage = storage_behind(pickle, item_at(arguments, 0));
  if (!storage) wrong_arguments();
  View view{count_of(item_at(arguments, 1)) + storage->offset,
            pickled_shape(pickle, item_at(arguments, 2)), counts_of(pickle, item_at(arguments, 3))};
  if (view.strides.size() != view.shape.rank()) wrong_arguments();
  const std::string_view named =
      names_dtype ? unqualified(pickle.text(item_at(arguments, after_hooks))) : "quantized";
  const std::optional<DType> dtype = names_dtype ? torch_dtype(named) : storage->dtype;
  if (!dtype) return foreign_tensor(pickle, named, view.shape, arguments);

  StorageView tensor{storage->key, *dtype, std::move(view)};
  if (const std::size_t at = after_hooks + (names_dtype ? 1 : 0); at < arguments.size()) {
    const PickleValues flags = pickle.entries(arguments[at]);
    for (std::size_t flag = 0; flag < flags.size(); flag += 2) {
      const std::string_view name = pickle.text(flags[flag]);
      const bool is_signed =
          dtype_kind(*dtype) == DTypeKind::Complex ||
          (name == "neg" && dtype_kind(*dtype) == DTypeKind::Float && dtype_size(*dtype) > 1);
      if ((name != "neg" && name != "conj") || !is_signed || flag > 2)
        return foreign_tensor(pickle, fmt::format("{} view", name), tensor.view.shape, arguments);
      (name == "neg" ? tensor.is_negated : tensor.is_conjugated) = flags[flag + 1].number != 0;
    }
  }
  return tensor;
}

/// Appends the characters of UTF-8 text as bytes. `lead` carries half a character between calls.
bool append_latin1(std::string_view text, std::string& bytes, unsigned& lead) {
  for (const unsigned char byte : text) {
    if (lead != 0) {
      if ((byte & 0xc0) != 0x80) return false;
      bytes += static_cast<char>(std::exchange(lead, 0) << 6 | (byte & 0x3f));
    } else if (byte < 0x80) {
      bytes += static_cast<char>(byte);
    } else if ((byte & 0xfe) == 0xc2) {
      lead = byte & 3;
    } else {
      return false;
    }
  }
  return true;
}

/// The string that holds the bytes `value`, and whether it holds them as characters.
std::pair<PickleText, bool> pickled_bytes(const Pickle& pickle, PickleValue value) {
  if (pickle.maker_of(value) == "__builtin__.bytearray" && !arguments_of(pickle, value).empty())
    value = arguments_of(pickle, value)[0];
  if (pickle.object(value) != nullptr && arguments_of(pickle, value).empty()) return {};
  if (pickle.maker_of(value) == "_codecs.encode") value = arguments_of(pickle, value)[0];
  const PickleText* const text = pickle.stored_text(value);
  if (text == nullptr) wrong_arguments();
  return {*text, value.kind == PickleValue::Kind::Text};
}

/// The numpy.dtype as a .npy header spells it.
std::string pickled_descr(const Pickle& pickle, PickleValue dtype) {
  const PickleObject* const object = pickle.object(dtype);
  if (object == nullptr) wrong_arguments();
  return fmt::format("{}{}", pickle.text(item_at(pickle.items(object->state), 1)),
                     pickle.text(item_at(pickle.items(object->arguments), 0)));
}

/// Nullopt for an array of objects, dates or records, which is an object like any other.
std::optional<PickledTensor> inline_array(const Pickle& pickle, PickleValue shape,
                                          PickleValue dtype, bool is_fortran, PickleValue bytes) {
  const std::string descr = pickled_descr(pickle, dtype);
  if (descr.size() < 3 || std::string_view("biufc").find(descr[1]) == std::string_view::npos)
    return std::nullopt;
  InlineArray array;
  array.header.parse_descr(descr);
  if (array.header.unreadable) return std::nullopt;
  array.header.shape = pickled_shape(pickle, shape);
  array.header.fortran_order = is_fortran;
  const auto [text, is_utf8] = pickled_bytes(pickle, bytes);
  array.offset = text.offset;
  array.size = text.size;
  const std::uint64_t needed = array.header.data_size();
  if (text.size < needed || text.size > needed * (is_utf8 ? 2 : 1)) wrong_arguments();
  array.is_utf8 = text.size != needed;
  return array;
}

std::optional<PickledTensor> numpy_array(const Pickle& pickle, const PickleObject& call) {
  const std::string_view function = unqualified(pickle.text(call.callable));
  const PickleValues arguments = pickle.items(call.arguments);
  if (const PickleValues state = pickle.items(call.state);
      function == "_reconstruct" && state.size() == 5)
    return inline_array(pickle, state[1], state[2], state[3].number != 0, state[4]);
  if (function == "_frombuffer" && arguments.size() >= 4) {
    const std::string_view order = pickle.text(arguments[3]);
    if (order == "C" || order == "F")
      return inline_array(pickle, arguments[2], arguments[1], order == "F", arguments[0]);
    return ForeignTensor{"permuted array", pickled_shape(pickle, arguments[2])};
  }
  return std::nullopt;
}

std::optional<PickledTensor> torch_tensor(const Pickle& pickle, std::string_view function,
                                          PickleValues arguments) {
  constexpr int most_wrappers = 8;
  for (int wrappers = 0; wrappers < most_wrappers; ++wrappers) {
    if (!function.starts_with("torch.")) return std::nullopt;
    const std::string_view name = unqualified(function);
    const auto listed = [&](std::string_view form, PickleValue shape) {
      return foreign_tensor(pickle, form, pickled_shape(pickle, shape), arguments);
    };
    if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2" || name == "_rebuild_tensor_v3")
      return rebuilt_view(pickle, arguments, name.ends_with('3'));
    if (name == "_rebuild_qtensor") return listed("quantized", item_at(arguments, 2));
    if (name == "_rebuild_meta_tensor_no_storage") return listed("meta", item_at(arguments, 1));
    if (name == "_rebuild_wrapper_subclass")
      return listed(unqualified(pickle.text(item_at(arguments, 0))), item_at(arguments, 2));
    if (name == "_rebuild_sparse_tensor") {
      const PickleValues parts = pickle.items(item_at(arguments, 1));
      const bool has_two_indices = pickle.maker_of(item_at(parts, 2)) != "torch.Size";
      return listed("sparse", item_at(parts, has_two_indices ? 3 : 2));
    }
    if (name.starts_with("_rebuild_from_type")) {
      function = pickle.text(item_at(arguments, 0));
      arguments = pickle.items(item_at(arguments, 2));
    } else if (name.starts_with("_rebuild_parameter") ||
               name == "_rebuild_device_tensor_from_cpu_tensor" ||
               (name == "Parameter" && !arguments.empty())) {
      function = pickle.maker_of(item_at(arguments, 0));
      arguments = arguments_of(pickle, arguments[0]);
    } else if (name.starts_with("_rebuild_")) {
      return foreign_tensor(pickle, name, {}, arguments);
    } else {
      return std::nullopt;
    }
  }
  wrong_arguments();
}

}  // namespace

std::optional<StorageId> storage_id(const Pickle& pickle, PickleValue id) {
  // "storage", class, key, device, count, and in the older layout None or (key, offset, count).
  const PickleValues fields = pickle.items(id);
  if (fields.size() < 5 || pickle.text(fields[0]) != "storage") return std::nullopt;
  const std::string_view name = unqualified(pickle.text(fields[1]));
  const auto* const known = std::ranges::find(storage_classes, name, &StorageClass::name);
  if (known == std::end(storage_classes))
    throw Error(ErrorCode::Unsupported, "its storage is of the unknown class " + quote(name));
  StorageId storage{std::string(pickle.text(fields[2])), known->dtype,
                    known->dtype ? dtype_size(*known->dtype) : known->quantized_size, 0,
                    count_of(fields[4])};
  if (fields.size() > 5 && fields[5].kind == PickleValue::Kind::Tuple) {
    storage.offset = count_of(item_at(pickle.items(fields[5]), 1));
    storage.element_count = count_of(item_at(pickle.items(fields[5]), 2));
  }
  return storage;
}

std::optional<PickledTensor> pickled_tensor(const Pickle& pickle, PickleValue value) {
  if (const std::optional<StorageId> storage = storage_behind(pickle, value)) {
    const Shape shape{static_cast<std::int64_t>(storage->element_count)};
    if (!storage->dtype) return ForeignTensor{"quantized", shape, {storage->key}};
    return StorageView{storage->key, *storage->dtype, {storage->offset, shape, {1}}};
  }
  const PickleObject* const call = pickle.object(value);
  if (call == nullptr) return std::nullopt;
  const std::string_view function = pickle.text(call->callable);
  return function.starts_with("numpy.")
             ? numpy_array(pickle, *call)
             : torch_tensor(pickle, function, pickle.items(call->arguments));
}

std::optional<std::int64_t> pickled_integer(const Pickle& pickle, PickleValue value) {
  if (value.kind == PickleValue::Kind::Integer) return value.number;
  const PickleValues arguments = arguments_of(pickle, value);
  if (!pickle.maker_of(value).ends_with(".multiarray.scalar") || arguments.size() != 2 ||
      pickled_descr(pickle, arguments[0]) != "<i8")
    return std::nullopt;
  const auto [text, is_utf8] = pickled_bytes(pickle, arguments[1]);
  std::string bytes = is_utf8 ? "" : text.start;
  if (unsigned lead = 0; is_utf8) append_latin1(text.start, bytes, lead);
  if (bytes.size() != sizeof(std::int64_t)) wrong_arguments();
  return load<std::int64_t>(bytes.data());
}

std::unique_ptr<PieceReader> inline_elements(const InlineArray& array, const StoredRange& pickle) {
  const StoredRange stored{pickle.file, pickle.offset + array.offset, array.size};
  if (!array.is_utf8) return npy_elements(array.header, stored);
  return piece_on_demand([&array, stored] {
    constexpr std::uint64_t step = 256 << 10;
    storage::ScratchFile scratch;
    std::string text;
    std::string bytes;
    unsigned lead = 0;
    bool is_sound = true;
    for (std::uint64_t at = 0; at < stored.size && is_sound; at += step) {
      text.resize(std::min(step, stored.size - at));
      stored.file->read_exactly(stored.offset + at, std::as_writable_bytes(std::span(text)));
      bytes.clear();
      is_sound = append_latin1(text, bytes, lead);
      scratch.writer->write(bytes_of(bytes));
    }
    if (!is_sound || lead != 0 || scratch.reader->size() != array.header.data_size())
      throw_damaged(stored.file->path(), stored.offset, "an array's bytes do not fit its shape");
    return npy_elements(array.header, {std::move(scratch.reader), 0, array.header.data_size()});
  });
}

}  // namespace tfkeep::formats
