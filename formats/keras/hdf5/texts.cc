#include "formats/keras/hdf5/texts.h"

#include <algorithm>
#include <cstring>

#include "formats/keras/hdf5_module.h"

namespace tfkeep::formats::hdf5 {
namespace {

constexpr const char* place_tag = "tfkeep: where a string lies";

/// A conversion that leaves a string's place as it is stored, and applies to nothing else.
herr_t keep_place(hid_t from, hid_t to, H5T_cdata_t* stage, std::size_t, std::size_t, std::size_t,
                  void*, void*, hid_t) {
  if (stage->command != H5T_CONV_INIT) return 0;
  char* const tag = H5Tget_tag(to);
  const bool is_ours = tag != nullptr && std::strcmp(tag, place_tag) == 0;
  H5free_memory(tag);
  return is_ours && H5Tget_size(from) == H5Tget_size(to) ? 0 : -1;
}

std::uint64_t take_number(std::string_view& bytes, std::size_t size) {
  std::uint64_t number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), std::min(size, sizeof number));
  bytes.remove_prefix(std::min(size, bytes.size()));
  return number;
}

std::uint64_t padded(std::uint64_t size) { return (size + 7) / 8 * 8; }

}  // namespace

TextReader::TextReader(Session& session) : session_(session), backing_(session.backing()) {
  session.check(H5Pget_sizes(session.own(H5Fget_create_plist(session.file())), &address_size_,
                             &length_size_));
  // A length, a heap's address, and a number in that heap.
  place_type_ = session.own(H5Tcreate(H5T_OPAQUE, 4 + address_size_ + 4));
  session.check(H5Tset_tag(place_type_, place_tag));
  static Handle* registered_for = nullptr;  // No longer valid if the library has been closed since.
  if (registered_for != nullptr && H5Iis_valid(*registered_for) > 0) return;
  registered_for = new Handle(session.own(H5Tvlen_create(H5T_NATIVE_CHAR)));
  session.check(H5Tregister(H5T_PERS_SOFT, "tfkeep", *registered_for, place_type_, keep_place));
}

std::vector<std::string> TextReader::read(hid_t type, std::uint64_t count,
                                          const std::function<herr_t(hid_t, void*)>& read) {
  const bool is_variable = session_.check(H5Tis_variable_str(type)) > 0;
  if (is_variable) type = place_type_;
  const std::size_t width = H5Tget_size(type);
  std::uint64_t room = backing_.size * best_deflate_ratio;
  const auto take_room = [&](std::uint64_t times, std::uint64_t size) {
    if (size != 0 && times > room / size)
      session_.throw_damaged("it lists more text than the file can hold");
    room -= times * size;
  };
  take_room(count, std::max(width, sizeof(std::string)));
  std::string stored(count * width, '\0');
  session_.check(read(type, stored.data()));
  std::vector<std::string> strings;
  while (strings.size() < count) {
    const std::string_view element = std::string_view(stored).substr(strings.size() * width, width);
    const std::string_view text =
        is_variable ? string_at(element) : element.substr(0, element.find_last_not_of('\0') + 1);
    if (is_variable) take_room(1, text.size());
    strings.emplace_back(text);
  }
  return strings;
}

std::string_view TextReader::string_at(std::string_view place) {
  const std::uint64_t size = take_number(place, 4);
  const std::uint64_t address = take_number(place, address_size_);
  if (size == 0) return {};
  if (address != heap_address_) load_heap(address);
  const auto found = heap_.find(take_number(place, 4));
  if (found == heap_.end() || found->second.size() != size)
    session_.throw_damaged("a string is not in its place");
  return found->second;
}

/// A signature and a size, and then for each object its number, its size and its bytes.
void TextReader::load_heap(std::uint64_t address) {
  const std::uint64_t header_size = padded(8 + length_size_);
  heap_.clear();
  heap_address_ = address;
  const std::string header = bytes_at(address, header_size);
  if (!header.starts_with("GCOL")) return;
  std::string_view size = std::string_view(header).substr(8);
  const std::string whole = bytes_at(address, take_number(size, length_size_));
  for (std::uint64_t at = header_size; at + header_size <= whole.size();) {
    std::string_view fields = std::string_view(whole).substr(at, header_size);
    const std::uint64_t number = take_number(fields, 8) & 0xffff;
    const std::uint64_t length = take_number(fields, length_size_);
    at += header_size;
    if (number == 0 || length > whole.size() - at) return;  // Object 0 is the free space.
    heap_.emplace(number, whole.substr(at, length));
    at += padded(length);
  }
}

std::string TextReader::bytes_at(std::uint64_t offset, std::uint64_t count) {
  if (offset > backing_.size || count > backing_.size - offset)
    session_.throw_damaged("a string lies outside the file");
  std::string bytes(count, '\0');
  backing_.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace tfkeep::formats::hdf5
