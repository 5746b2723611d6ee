#include "formats/compression/zip.h"

#include <fmt/core.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "base/buffer.h"
#include "base/text.h"
#include "storage/scratch_file.h"

namespace tfkeep::formats {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr U32 local_signature = 0x04034b50;
constexpr U32 descriptor_signature = 0x08074b50;
constexpr U32 central_signature = 0x02014b50;
constexpr U32 end64_signature = 0x06064b50;
constexpr U32 locator_signature = 0x07064b50;
constexpr U32 end_signature = 0x06054b50;
constexpr std::size_t local_size = 30;
constexpr std::size_t central_size = 46;
constexpr std::size_t end64_size = 56;
constexpr std::size_t locator_size = 20;
constexpr std::size_t end_size = 22;
constexpr U16 zip64_field = 1;
constexpr U32 in_zip64_field = 0xffffffff;
constexpr U64 most_deflate_expansion = 1032;

// Where the fields lie in an entry of the archive's list of members.
namespace zip_entry {
constexpr std::size_t flags = 8, method = 10, crc = 16, stored_size = 20, size = 24, name_size = 28,
                      extra_size = 30, comment_size = 32, offset = 42;
}

U32 crc32_of(Bytes bytes, U32 before) {
  return crc32_gzip_refl(before, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

U32 crc32_join(U32 first, U32 second, U64 second_size) {
  return static_cast<U32>(crc32_combine(first, second, static_cast<z_off_t>(second_size)));
}

std::string read_range(const File& file, U64 offset, U64 size) {
  const U64 file_size = file.size().value_or(0);
  if (offset > file_size || size > file_size - offset)
    throw_damaged(file.path(), offset, "a part of the archive lies outside the file");
  std::string bytes(size, '\0');
  file.read_exactly(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

template <class... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

struct Directory {
  U64 count;
  U64 size;
  U64 offset;
};

Directory find_directory(const File& file) {
  const U64 file_size = file.size().value_or(0);
  const U64 tail_size = std::min<U64>(file_size, locator_size + end_size + 0xffff);
  const std::string tail = read_range(file, file_size - tail_size, tail_size);
  const std::size_t end = tail.size() < end_size
                              ? std::string::npos
                              : tail.rfind(pack(end_signature), tail.size() - end_size);
  if (end == std::string::npos)
    throw_damaged(file.path(), file_size, "the archive ends before its list of members",
                  ErrorCode::Truncated);
  if (end < locator_size || load<U32>(&tail[end - locator_size]) != locator_signature) {
    return {load<U16>(&tail[end + 10]), load<U32>(&tail[end + 12]), load<U32>(&tail[end + 16])};
  }
  const auto end64_offset = load<U64>(&tail[end - locator_size + 8]);
  const std::string end64 = read_range(file, end64_offset, end64_size);
  if (load<U32>(end64.data()) != end64_signature)
    throw_damaged(file.path(), end64_offset, "the archive's last record is damaged");
  return {load<U64>(&end64[32]), load<U64>(&end64[40]), load<U64>(&end64[48])};
}

/// Passes each whole entry of the archive's list of members, with its offset.
void for_each_entry(const File& file, const Directory& directory,
                    const std::function<void(std::string_view, U64)>& visit) {
  const std::string entries = read_range(file, directory.offset, directory.size);
  const auto broken = [&](std::size_t at) {
    throw_damaged(file.path(), directory.offset + at, "the archive's list of members is damaged");
  };
  U64 count = 0;
  for (std::size_t at = 0; at < entries.size(); ++count) {
    const std::string_view entry = std::string_view(entries).substr(at);
    if (entry.size() < central_size || load<U32>(entry.data()) != central_signature) broken(at);
    const std::size_t size = central_size + load<U16>(&entry[zip_entry::name_size]) +
                             load<U16>(&entry[zip_entry::extra_size]) +
                             load<U16>(&entry[zip_entry::comment_size]);
    if (size > entry.size()) broken(at);
    visit(entry, directory.offset + at);
    at += size;
  }
  if (count != directory.count) broken(0);
}

void take_wide_sizes(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    std::string_view field = extra.substr(4, load<U16>(&extra[2]));
    const bool wide = load<U16>(extra.data()) == zip64_field;
    extra.remove_prefix(4 + field.size());
    for (U64* value : {&member.size, &member.stored_size, &member.offset}) {
      if (!wide || *value != in_zip64_field || field.size() < 8) continue;
      *value = load<U64>(field.data());
      field.remove_prefix(8);
    }
  }
}

/// Moves `offset` from the member's local header to its data. No checksum covers the name, so its
/// two copies are compared.
void locate_data(const File& file, ZipMember& member, U64 data_end) {
  const std::string local = read_range(file, member.offset, local_size + member.name.size());
  if (load<U32>(local.data()) != local_signature || load<U16>(&local[26]) != member.name.size() ||
      !local.ends_with(member.name)) {
    throw_damaged(file.path(), member.offset,
                  "the header of member " + quote(member.name) + " is damaged");
  }
  member.offset += local.size() + load<U16>(&local[28]);
  if (member.offset > data_end || member.stored_size > data_end - member.offset ||
      (member.deflated ? member.size / most_deflate_expansion > member.stored_size
                       : member.size != member.stored_size)) {
    throw_damaged(file.path(), member.offset,
                  "member " + quote(member.name) + " has an impossible size");
  }
}

/// Inflates the first `count` bytes of a member.
void inflate_member(const File& file, const ZipMember& member, U64 count,
                    const std::function<void(Bytes)>& take) {
  const std::size_t step = std::clamp<U64>(count, 4096, 256 << 10);
  const Buffer input(step);
  const Buffer output(step);
  const auto state = std::make_unique_for_overwrite<inflate_state>();
  isal_inflate_init(state.get());
  for (U64 fetched = 0; count > 0;) {
    if (state->avail_in == 0) {
      const MutableBytes piece =
          input.bytes().first(std::min<U64>(step, member.stored_size - fetched));
      file.read_exactly(member.offset + fetched, piece);
      fetched += piece.size();
      state->next_in = reinterpret_cast<std::uint8_t*>(piece.data());
      state->avail_in = static_cast<U32>(piece.size());
    }
    const auto room = static_cast<U32>(std::min<U64>(step, count));
    const U32 had = state->avail_in;
    state->next_out = reinterpret_cast<std::uint8_t*>(output.data());
    state->avail_out = room;
    if (isal_inflate(state.get()) < 0 || (state->avail_out == room && state->avail_in == had)) {
      throw_damaged(file.path(), member.offset,
                    "member " + quote(member.name) + " does not decompress");
    }
    take(output.bytes().first(room - state->avail_out));
    count -= room - state->avail_out;
  }
}

/// What a local header and a directory entry have in common. Sizes always go in the Zip64 field,
/// the checksum follows the data, and the date is fixed so that equal inputs give equal bytes.
std::string shared_fields(const ZipMember& member, std::size_t extra_size) {
  constexpr U16 version = 45;
  constexpr U16 utf8_and_descriptor = 0x0808;
  constexpr U16 first_of_january_1980 = 0x21;
  return pack(version, utf8_and_descriptor, U16{0}, U16{0}, first_of_january_1980, member.crc,
              in_zip64_field, in_zip64_field, static_cast<U16>(member.name.size()),
              static_cast<U16>(extra_size));
}

}  // namespace

bool starts_like_zip(std::string_view head) {
  return head.starts_with(pack(local_signature)) || head.starts_with(pack(end_signature)) ||
         head.starts_with(pack(end64_signature));
}

std::vector<std::string> names_in_zip(const File& file) {
  std::vector<std::string> names;
  for_each_entry(file, find_directory(file), [&](std::string_view entry, U64) {
    names.emplace_back(entry.substr(central_size, load<U16>(&entry[zip_entry::name_size])));
  });
  return names;
}

std::vector<ZipMember> list_zip(const File& file) {
  const Directory directory = find_directory(file);
  std::vector<ZipMember> members;
  for_each_entry(file, directory, [&](std::string_view entry, U64 offset) {
    const std::size_t name_size = load<U16>(&entry[zip_entry::name_size]);
    const std::size_t extra_size = load<U16>(&entry[zip_entry::extra_size]);
    const auto method = load<U16>(&entry[zip_entry::method]);
    ZipMember member{std::string(entry.substr(central_size, name_size)),
                     method == Z_DEFLATED,
                     load<U32>(&entry[zip_entry::crc]),
                     load<U32>(&entry[zip_entry::offset]),
                     load<U32>(&entry[zip_entry::stored_size]),
                     load<U32>(&entry[zip_entry::size])};
    const bool is_encrypted = (entry[zip_entry::flags] & 1) != 0;
    if (is_encrypted || (method != 0 && !member.deflated)) {
      throw Error(ErrorCode::Unsupported, Location{file.path(), offset},
                  "member " + quote(member.name) +
                      " is encrypted, or compressed otherwise than with deflate",
                  "save it again with the program that wrote it");
    }
    take_wide_sizes(entry.substr(central_size + name_size, extra_size), member);
    members.push_back(std::move(member));
  });
  U64 stored = 0;
  constexpr std::size_t most_headers_ahead = 64;
  for (std::size_t located = 0, hinted = 0; located < members.size(); ++located) {
    // Each header lies beside its data, so in a bucket each takes a request.
    while (hinted < std::min(members.size(), located + most_headers_ahead) &&
           file.will_read(members[hinted].offset, 1) == ReadAhead::Begun)
      ++hinted;
    ZipMember& member = members[located];
    locate_data(file, member, directory.offset);
    stored += member.stored_size;
    if (stored > directory.offset)
      throw_damaged(file.path(), member.offset, "the archive's members overlap");
  }
  return members;
}

std::string head_of(const File& file, const ZipMember& member, std::size_t count) {
  count = std::min<U64>(count, member.size);
  if (!member.deflated) return read_range(file, member.offset, count);
  std::string head;
  inflate_member(file, member, count, [&](Bytes bytes) { head += text_of(bytes); });
  return head;
}

StoredRange open_member(std::shared_ptr<const File> file, const ZipMember& member,
                        std::string_view head) {
  const auto check = [file, member](U32 computed) {
    if (computed == member.crc) return;
    throw_damaged(file->path(), member.offset,
                  fmt::format("member {} fails its checksum (stored {:#010x}, computed {:#010x})",
                              quote(member.name), member.crc, computed));
  };
  StoredRange range{std::move(file), member.offset + head.size(), member.size - head.size()};
  range.checksum = RangeChecksum{crc32_of, crc32_join, crc32_of(bytes_of(head), 0), check};
  if (member.deflated) {
    storage::ScratchFile scratch;
    inflate_member(*range.file, member, member.size,
                   [&](Bytes bytes) { scratch.writer->write(bytes); });
    range.file = std::move(scratch.reader);
    range.offset = head.size();
  }
  return range;
}

void ZipWriter::begin_member(const std::string& name, U64 size) {
  if (name.size() > 0xffff)
    throw Error(ErrorCode::Unsupported, Location{output_.target()},
                "a name is too long for a ZIP archive");
  end_member();
  members_.push_back({.name = name, .offset = output_.size(), .size = size});
  const std::string extra = pack(zip64_field, U16{16}, size, size);
  output_.append(pack(local_signature) + shared_fields(members_.back(), extra.size()) + name +
                 extra);
}

void ZipWriter::append(Bytes bytes) {
  members_.back().crc = crc32_of(bytes, members_.back().crc);
  output_.append(bytes);
}

void ZipWriter::end_member() {
  if (members_.empty()) return;
  const ZipMember& member = members_.back();
  output_.append(pack(descriptor_signature, member.crc, member.size, member.size));
}

void ZipWriter::finish() {
  constexpr U16 made_on_unix = 0x032d;
  constexpr U32 readable_file = 0100644U << 16;
  end_member();
  const U64 start = output_.size();
  for (const ZipMember& member : members_) {
    const std::string extra = pack(zip64_field, U16{24}, member.size, member.size, member.offset);
    output_.append(pack(central_signature, made_on_unix) + shared_fields(member, extra.size()) +
                   pack(U16{0}, U16{0}, U16{0}, readable_file, in_zip64_field) + member.name +
                   extra);
  }
  const U64 end = output_.size();
  const U64 count = members_.size();
  // NumPy knows an empty archive only by the short record.
  if (count > 0) {
    output_.append(pack(end64_signature, U64{end64_size - 12}, made_on_unix, U16{45}, U32{0},
                        U32{0}, count, count, end - start, start));
    output_.append(pack(locator_signature, U32{0}, end, U32{1}));
  }
  const auto short_count = static_cast<U16>(std::min<U64>(count, 0xffff));
  const auto narrow = [](U64 value) {
    return static_cast<U32>(std::min<U64>(value, in_zip64_field));
  };
  output_.append(pack(end_signature, U32{0}, short_count, short_count, narrow(end - start),
                      narrow(start), U16{0}));
}

}  // namespace tfkeep::formats
