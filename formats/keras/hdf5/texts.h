#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/keras/hdf5/session.h"

namespace tfkeep::formats::hdf5 {

/// Reads strings. Those of variable length lie in heaps that libhdf5 trusts blindly: one flipped
/// bit there makes it crash or hang. So it is asked only where each string lies.
class TextReader {
 public:
  explicit TextReader(Session& session);

  /// `read` fills memory with the `count` elements, of the string type `type`, as the given type.
  std::vector<std::string> read(hid_t type, std::uint64_t count,
                                const std::function<herr_t(hid_t as, void* memory)>& read);

 private:
  std::string_view string_at(std::string_view place);
  void load_heap(std::uint64_t address);
  std::string bytes_at(std::uint64_t offset, std::uint64_t count);

  Session& session_;
  const Backing& backing_;
  std::size_t address_size_ = 0;
  std::size_t length_size_ = 0;
  Handle place_type_;
  std::uint64_t heap_address_ = 0;
  std::map<std::uint64_t, std::string> heap_;  ///< By the objects' numbers.
};

}  // namespace tfkeep::formats::hdf5
