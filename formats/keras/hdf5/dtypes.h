#pragma once

#include <tfkeep/dtype.h>

#include <utility>
#include <vector>

#include "formats/keras/hdf5/session.h"

namespace tfkeep::formats::hdf5 {

/// Keras stores bfloat16 as two opaque bytes, and says what they are in this attribute.
inline constexpr const char* dtype_attribute = "dtype";

/// The little-endian types that h5py gives NumPy's dtypes, and text of any length for String.
class StoredTypes {
 public:
  explicit StoredTypes(Session& session);

  [[nodiscard]] hid_t of(DType dtype) const;
  /// Of a little-endian type of numbers, or two opaque bytes.
  [[nodiscard]] std::optional<DType> dtype_of(hid_t type) const;

 private:
  std::vector<std::pair<DType, Handle>> types_;
};

}  // namespace tfkeep::formats::hdf5
