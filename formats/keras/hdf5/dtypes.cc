#include "formats/keras/hdf5/dtypes.h"

#include <algorithm>

namespace tfkeep::formats::hdf5 {

StoredTypes::StoredTypes(Session& session) {
  const auto add = [&](DType dtype, hid_t made) -> hid_t {
    return types_.emplace_back(dtype, session.own(made)).second;
  };
  using enum DType;
  const std::pair<DType, hid_t> standard[] = {{Float32, H5T_IEEE_F32LE}, {Float64, H5T_IEEE_F64LE},
                                              {Int8, H5T_STD_I8LE},      {Int16, H5T_STD_I16LE},
                                              {Int32, H5T_STD_I32LE},    {Int64, H5T_STD_I64LE},
                                              {UInt8, H5T_STD_U8LE},     {UInt16, H5T_STD_U16LE},
                                              {UInt32, H5T_STD_U32LE},   {UInt64, H5T_STD_U64LE}};
  for (const auto& [dtype, type] : standard) add(dtype, H5Tcopy(type));

  const hid_t half = add(Float16, H5Tcopy(H5T_IEEE_F32LE));
  session.check(H5Tset_fields(half, 15, 10, 5, 0, 10));
  session.check(H5Tset_size(half, 2));
  session.check(H5Tset_ebias(half, 15));

  add(BFloat16, H5Tcreate(H5T_OPAQUE, 2));

  const hid_t boolean = add(Bool, H5Tenum_create(H5T_STD_I8LE));
  for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}})
    session.check(H5Tenum_insert(boolean, value != 0 ? "TRUE" : "FALSE", &value));

  for (const auto& [dtype, part] : {std::pair(Complex64, Float32), {Complex128, Float64}}) {
    const hid_t complex = add(dtype, H5Tcreate(H5T_COMPOUND, dtype_size(dtype)));
    session.check(H5Tinsert(complex, "r", 0, of(part)));
    session.check(H5Tinsert(complex, "i", dtype_size(part), of(part)));
  }

  const hid_t text = add(String, H5Tcopy(H5T_C_S1));
  session.check(H5Tset_size(text, H5T_VARIABLE));
  session.check(H5Tset_cset(text, H5T_CSET_UTF8));
}

hid_t StoredTypes::of(DType dtype) const {
  const auto found = std::ranges::find(types_, dtype, &std::pair<DType, Handle>::first);
  return found != types_.end() ? static_cast<hid_t>(found->second) : -1;
}

std::optional<DType> StoredTypes::dtype_of(hid_t type) const {
  for (const auto& [dtype, known] : types_) {
    if (H5Tequal(type, known) > 0) return dtype;
  }
  return std::nullopt;
}

}  // namespace tfkeep::formats::hdf5
