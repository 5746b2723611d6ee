// V1 checkpoints: sorted tables that hold each slice's values inside a protobuf message.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <protozero/varint.hpp>
#include <utility>

#include "base/tensor/tensor_stream.h"
#include "formats/arrays/shard_files.h"
#include "formats/sorted_table/large_record.h"
#include "formats/sorted_table/sorted_table.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/entry_fields.h"
#include "tensor_bundle/bundle/readers.h"

namespace tfkeep::tensor_bundle {
namespace {

using Values = proto::V1Record::Values;

void require_count(int stored, std::size_t needed) {
  if (static_cast<std::size_t>(stored) != needed) {
    throw Error(ErrorCode::Corrupt,
                fmt::format("it has {} values where its shape needs {}", stored, needed));
  }
}

/// Takes the low bytes of each number, since narrow types are stored widened.
template <class Field>
Tensor tensor_from(const Field& numbers, DType dtype, const Shape& shape) {
  const std::size_t parts = dtype_kind(dtype) == DTypeKind::Complex ? 2 : 1;
  require_count(numbers.size(), shape.element_count() * parts);
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  const std::size_t width = dtype_size(dtype) / parts;
  std::byte* at = tensor.mutable_bytes().data();
  if (width == sizeof(numbers[0])) {
    std::copy_n(reinterpret_cast<const std::byte*>(numbers.data()), tensor.bytes().size(), at);
  } else {
    for (const auto& number : numbers)
      at = std::copy_n(reinterpret_cast<const std::byte*>(&number), width, at);
  }
  return tensor;
}

Tensor decode(const Values& values, DType dtype, const Shape& shape) {
  switch (dtype) {
    case DType::Float32:
      return tensor_from(values.floats(), dtype, shape);
    case DType::Float64:
      return tensor_from(values.doubles(), dtype, shape);
    case DType::Float16:
    case DType::BFloat16:
      return tensor_from(values.half_bits(), dtype, shape);
    case DType::Complex64:
      return tensor_from(values.complex64_parts(), dtype, shape);
    case DType::Complex128:
      return tensor_from(values.complex128_parts(), dtype, shape);
    case DType::Int64:
      return tensor_from(values.int64s(), dtype, shape);
    case DType::UInt32:
      return tensor_from(values.uint32s(), dtype, shape);
    case DType::UInt64:
      return tensor_from(values.uint64s(), dtype, shape);
    case DType::Bool:
      return tensor_from(values.bools(), dtype, shape);
    case DType::String:
    case DType::Variant:
      require_count(values.strings_size(), shape.element_count());
      return Tensor::of_strings({values.strings().begin(), values.strings().end()}, shape, dtype);
    default:
      return tensor_from(values.narrow_integers(), dtype, shape);
  }
}

/// The field of Values whose packed bytes are this dtype's elements; 0 if they are varints.
int raw_field_of(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return Values::kFloatsFieldNumber;
    case DType::Float64:
      return Values::kDoublesFieldNumber;
    case DType::Complex64:
      return Values::kComplex64PartsFieldNumber;
    case DType::Complex128:
      return Values::kComplex128PartsFieldNumber;
    default:
      return 0;
  }
}

/// The tag and the length that come before `size` bytes of a field.
std::string field_start(int number, std::uint64_t size) {
  constexpr int length_delimited = 2;
  std::string start(1, static_cast<char>(number << 3 | length_delimited));
  protozero::write_varint(std::back_inserter(start), size);
  return start;
}

/// Whether a record that starts with `head` goes on with just `size` bytes of that field of Values.
bool leads_up_to_values(std::string_view head, int field, std::uint64_t size) {
  std::string last = field_start(field, size);
  last.insert(0, field_start(proto::V1Record::Piece::kValuesFieldNumber, last.size() + size));
  if (!head.ends_with(last)) return false;
  // The record starts with the piece's tag, and a length of one to five bytes.
  for (std::size_t lead = 2; lead <= 6 && lead + last.size() <= head.size(); ++lead) {
    if (head.substr(0, lead) !=
        field_start(proto::V1Record::kPieceFieldNumber, head.size() - lead + size))
      continue;
    proto::V1Record::Piece before;
    return before.ParseFromArray(&head[lead], static_cast<int>(head.size() - lead - last.size())) &&
           !before.has_values();
  }
  return false;
}

/// A large slice of floats, to be read in parts from where it lies; null for any other.
std::unique_ptr<PieceReader> values_in_place(const formats::LargeRecord* record, DType dtype,
                                             const Shape& shape) {
  if (record == nullptr || raw_field_of(dtype) == 0) return nullptr;
  const std::uint64_t size = shape.element_count() * dtype_size(dtype);
  const std::optional<std::string_view> head = record->head(size);
  if (!head || !leads_up_to_values(*head, raw_field_of(dtype), size)) return nullptr;
  return formats::piece_in_file(record->tail(size));
}

bool read_record(const formats::SortedTableReader& table, std::string_view key,
                 proto::V1Record& record) {
  bool parsed = false;
  table.find(key, [&](std::string_view, std::string_view value) {
    parsed = record.ParseFromArray(value.data(), static_cast<int>(value.size()));
  });
  return parsed;
}

class V1Reader final : public TensorSource {
 public:
  V1Reader(const Path& path, std::vector<std::string> notes) : files_(v1_files(path)) {
    std::map<std::string, Listed> listed;
    for (std::size_t file = 0; file < files_.size(); ++file) list_file(file, listed);
    std::vector<TensorInfo> tensors;
    for (auto& [name, entry] : listed) {
      tensors.push_back(std::move(entry.tensor));
      pieces_.push_back(std::move(entry.pieces));
      // Only the data says how long strings are.
      if (tensors.back().dtype == DType::String) tensors.back().bytes = stored_size(pieces_.back());
    }
    set_contents({.path = path, .format = "V1", .notes = std::move(notes)}, std::move(tensors));
  }

  [[nodiscard]] std::vector<Slice> pieces(const TensorInfo& tensor) const override {
    std::vector<Slice> slices;
    for (const Piece& piece : pieces_[index_of(tensor)]) slices.push_back(piece.slice);
    return slices;
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t index) const override {
    const Piece& piece = pieces_[index_of(tensor)][index];
    const formats::SortedTableReader& table = *tables_[piece.file];
    if (auto values = values_in_place(table.find_large(piece.key), tensor.dtype, piece.slice.shape))
      return values;
    try {
      proto::V1Record record;
      if (!read_record(table, piece.key, record)) {
        throw Error(ErrorCode::Corrupt,
                    "the values of " + piece.slice.to_string() + " are missing");
      }
      return piece_in_memory(decode(record.piece().values(), tensor.dtype, piece.slice.shape));
    } catch (const Error& fault) {
      throw blame_entry(fault, files_[piece.file], tensor.name);
    }
  }

  void verify_unreadable(const TensorInfo& tensor) const override {
    for (const Piece& piece : pieces_[index_of(tensor)])  // Finding a record checks its block.
      tables_[piece.file]->find(piece.key, [](std::string_view, std::string_view) {});
  }

 private:
  struct Piece {
    Slice slice;
    std::size_t file;
    std::string key;
  };
  struct Listed {
    TensorInfo tensor;
    std::vector<Piece> pieces;
  };

  void list_file(std::size_t file, std::map<std::string, Listed>& listed) {
    if (!storage::is_file(files_[file])) {
      storage::throw_if_denied(files_[file]);
      throw Error(ErrorCode::Truncated, Location{files_[file]},
                  fmt::format("this file is missing (the checkpoint has {})", files_.size()),
                  formats::checkpoint_remedy);
    }
    const formats::SortedTableReader& table =
        *tables_.emplace_back(std::make_unique<formats::SortedTableReader>(files_[file]));
    proto::V1Record record;
    if (!read_record(table, "", record) || !record.has_listing()) {
      throw Error(
          ErrorCode::WrongKind, Location{files_[file]}, "this table is not a V1 checkpoint",
          "if it is a bundle's index, name it PREFIX.index and keep the data files beside it");
    }
    std::string_view name;
    std::uint64_t room = table.most_content();
    try {
      check_version(record.listing().version());
      for (const auto& tensor : record.listing().tensors()) {
        name = tensor.name();
        add_listed(tensor, file, listed[tensor.name()], room);
      }
    } catch (const Error& fault) {
      throw blame_entry(fault, files_[file], name);
    }
  }

  /// `room` is what the file can still hold: each key and element takes a byte of it or more.
  void add_listed(const proto::V1Record::Listing::Tensor& message, std::size_t file, Listed& listed,
                  std::uint64_t& room) const {
    TensorInfo tensor =
        tensor_in_entry(files_[file], message.name(), message.dtype(), message.shape());
    if (!listed.pieces.empty() &&
        (tensor.dtype != listed.tensor.dtype || tensor.shape != listed.tensor.shape)) {
      throw Error(ErrorCode::Corrupt, "another shard gives it another dtype or shape");
    }
    for (const proto::TensorSlice& slice : message.slices()) {
      listed.pieces.push_back(
          {slice_in_entry(slice, tensor.shape), file, slice_key(tensor.name, slice)});
      const Piece& piece = listed.pieces.back();
      const std::uint64_t least_size = piece.key.size() + piece.slice.shape.element_count();
      if (least_size > room) {
        throw Error(ErrorCode::Corrupt,
                    "the file is too small to hold " + tensor.shape.to_string());
      }
      room -= least_size;
    }
    listed.tensor = std::move(tensor);
  }

  [[nodiscard]] std::uint64_t stored_size(const std::vector<Piece>& pieces) const {
    std::uint64_t size = 0;
    for (const Piece& piece : pieces) {
      tables_[piece.file]->find(
          piece.key, [&](std::string_view, std::string_view value) { size += value.size(); });
    }
    return size;
  }

  std::vector<Path> files_;
  std::vector<std::unique_ptr<formats::SortedTableReader>> tables_;
  std::vector<std::vector<Piece>> pieces_;
};

}  // namespace

std::unique_ptr<TensorSource> open_v1(const Path& path, std::vector<std::string> notes) {
  const auto versions = [&] {
    std::string all;
    for (const auto& file : v1_files(path)) all += storage::status_of(file).stamp() + ',';
    return all;
  };
  return formats::open_one_version(path, versions,
                                   [&] { return std::make_unique<V1Reader>(path, notes); });
}

}  // namespace tfkeep::tensor_bundle
