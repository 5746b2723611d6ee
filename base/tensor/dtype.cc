#include <tfkeep/dtype.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/require.h"
#include "base/text.h"

namespace tfkeep {
namespace {

struct Facts {
  DType dtype;
  std::string_view name;
  std::size_t size;
  DTypeKind kind;
};

constexpr Facts listed[] = {
    {DType::Float32, "float32", 4, DTypeKind::Float},
    {DType::Float64, "float64", 8, DTypeKind::Float},
    {DType::Float16, "float16", 2, DTypeKind::Float},
    {DType::BFloat16, "bfloat16", 2, DTypeKind::Float},
    {DType::Float8E5M2, "float8_e5m2", 1, DTypeKind::Float},
    {DType::Float8E4M3FN, "float8_e4m3fn", 1, DTypeKind::Float},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", 1, DTypeKind::Float},
    {DType::Float8E4M3B11FNUZ, "float8_e4m3b11fnuz", 1, DTypeKind::Float},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", 1, DTypeKind::Float},
    {DType::Float4E2M1FN, "float4_e2m1fn", 1, DTypeKind::Float},
    {DType::Int2, "int2", 1, DTypeKind::Signed},
    {DType::Int4, "int4", 1, DTypeKind::Signed},
    {DType::Int8, "int8", 1, DTypeKind::Signed},
    {DType::Int16, "int16", 2, DTypeKind::Signed},
    {DType::Int32, "int32", 4, DTypeKind::Signed},
    {DType::Int64, "int64", 8, DTypeKind::Signed},
    {DType::UInt2, "uint2", 1, DTypeKind::Unsigned},
    {DType::UInt4, "uint4", 1, DTypeKind::Unsigned},
    {DType::UInt8, "uint8", 1, DTypeKind::Unsigned},
    {DType::UInt16, "uint16", 2, DTypeKind::Unsigned},
    {DType::UInt32, "uint32", 4, DTypeKind::Unsigned},
    {DType::UInt64, "uint64", 8, DTypeKind::Unsigned},
    {DType::QInt8, "qint8", 1, DTypeKind::Signed},
    {DType::QInt16, "qint16", 2, DTypeKind::Signed},
    {DType::QInt32, "qint32", 4, DTypeKind::Signed},
    {DType::QUInt8, "quint8", 1, DTypeKind::Unsigned},
    {DType::QUInt16, "quint16", 2, DTypeKind::Unsigned},
    {DType::Bool, "bool", 1, DTypeKind::Bool},
    {DType::Complex64, "complex64", 8, DTypeKind::Complex},
    {DType::Complex128, "complex128", 16, DTypeKind::Complex},
    {DType::String, "string", 0, DTypeKind::Strings},
    {DType::Variant, "variant", 0, DTypeKind::Strings},
};

constexpr auto by_number = [] {
  std::array<Facts, 64> all{};
  for (const Facts& facts : listed) all[static_cast<std::size_t>(facts.dtype)] = facts;
  return all;
}();

const Facts& facts_of(DType dtype) { return by_number[static_cast<std::size_t>(dtype)]; }

}  // namespace

std::span<const DType> all_dtypes() noexcept {
  static constexpr auto dtypes = [] {
    std::array<DType, std::size(listed)> all{};
    std::transform(std::begin(listed), std::end(listed), all.begin(),
                   [](const Facts& facts) { return facts.dtype; });
    return all;
  }();
  return dtypes;
}

std::string_view dtype_name(DType dtype) noexcept { return facts_of(dtype).name; }

std::size_t dtype_size(DType dtype) noexcept { return facts_of(dtype).size; }

DTypeKind dtype_kind(DType dtype) noexcept { return facts_of(dtype).kind; }

std::optional<DType> dtype_from_number(std::int64_t number) noexcept {
  const auto index = static_cast<std::size_t>(number);
  if (index >= by_number.size() || by_number[index].name.empty()) return std::nullopt;
  return by_number[index].dtype;
}

DType as_dtype(std::int64_t number) {
  constexpr std::int64_t ref_offset = 100;  // TensorFlow's "float32_ref" is float32's number + 100.
  const auto dtype = dtype_from_number(number > ref_offset ? number - ref_offset : number);
  if (dtype) return *dtype;
  refuse(std::to_string(number) + " is not the number of a dtype");
}

DType as_dtype(std::string_view name) {
  if (constexpr std::string_view ref = "_ref"; name.ends_with(ref)) name.remove_suffix(ref.size());
  if (name == "bf16") return DType::BFloat16;
  if (name == "half" || name == "f16" || name == "fp16") return DType::Float16;
  if (name == "float" || name == "f32" || name == "fp32") return DType::Float32;
  if (name == "double" || name == "f64" || name == "fp64") return DType::Float64;
  std::string names;
  for (const Facts& facts : listed) {
    if (facts.name == name) return facts.dtype;
    names += (names.empty() ? "" : ", ") + std::string(facts.name);
  }
  refuse(quote(name) + " is not a dtype", "use one of " + names);
}

}  // namespace tfkeep
