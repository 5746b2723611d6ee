#include "storage/store.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "storage/bucket/address.h"
#include "storage/bucket/bucket_store.h"
#include "storage/bucket/listings.h"
#include "storage/bucket/requests.h"
#include "storage/local/local_store.h"
#include "storage/streams.h"

namespace tfkeep::storage {
std::string FileStatus::stamp() const {
  if (!version.empty()) return version;
  return kind == FileKind::Missing ? "" : fmt::format("{} {} {}", id.number, size, modified);
}

Store& store_of(const Path& path) {
  const std::string_view scheme = scheme_of(path);
  if (scheme.empty()) return local_store();
  if (is_bucket_scheme(scheme)) return bucket_store();
  // "hdfs://name" is a valid local path too, but is meant as one only if there is a folder "hdfs:".
  if (local_store().status(*path.begin()).kind != FileKind::Missing) return local_store();
  throw Error(ErrorCode::Unsupported, Location{path},
              "tfkeep knows only the URLs s3://, gs://, http:// and https://",
              "mount that storage, or copy the files");
}

void will_read(std::size_t first, std::size_t count,
               const std::function<ExpectedFile(std::size_t)>& file, std::uint64_t bytes_each) {
  if (first >= count) return;
  std::vector<ExpectedFile> files{file(first)};
  if (is_local(files[0].path)) return;
  while (files.size() < std::min(most_files_ahead, count - first))
    files.push_back(file(first + files.size()));
  store_of(files[0].path).will_read(files, bytes_each);
}

void read_side_by_side(const Path& place, std::size_t count,
                       const std::function<void(std::size_t)>& read) {
  if (is_local(place))
    return parallel_for(count, buffered_worker_count(), [&](auto index, auto) { read(index); });
  constexpr std::size_t lanes = 8;  // No more, since each may hold a checkpoint's index.
  side_by_side(std::min(count, lanes), [&](std::size_t lane) {
    for (std::size_t index = lane; index < count; index += lanes) read(index);
  });
}

std::chrono::milliseconds time_between_looks(const Path& path, std::chrono::milliseconds on_disk) {
  return is_local(path) ? on_disk : std::chrono::seconds(1);
}

std::vector<std::string> names_by_number(const Path& folder) {
  std::vector<std::string> names = names_in(folder);
  std::ranges::stable_sort(names, precedes_by_number);
  return names;
}

bool is_listing_denied(const Path& folder) {
  try {
    if (!is_local(folder)) Listings::current()->entries(object_name_of(folder));
    return false;
  } catch (const Denied&) {
    return true;
  }
}

std::optional<std::vector<std::string>> names_if_listable(const Path& folder) {
  if (!is_folder(folder) || is_listing_denied(folder)) return std::nullopt;
  return names_in(folder);
}

bool is_local(const Path& path) { return &store_of(path) == &local_store(); }

std::string file_version(const Path& path, const FileStatus& status) {
  return status.kind == FileKind::Regular ? store_of(path).version_of(status) : "";
}

Error changed_file(const Path& path) {
  return {ErrorCode::Io, Location{path}, "the file was replaced or changed after the reading began",
          "open it again to read the new content"};
}

bool is_changed_file(const Error& error) { return error.cause() == changed_file({}).cause(); }

std::unique_ptr<File> open_input(const Path& path, std::string_view version) {
  if (path == "-") return standard_input();
  if (version.empty() && is_folder(path))
    throw Error(ErrorCode::WrongKind, Location{path}, "this is a folder", "name a file in it");
  return store_of(path).open(path, version);
}

std::string read_file(const Path& path, std::uint64_t limit) {
  return until_unchanged([&] {
    const auto file = open_input(path);
    std::string content;
    std::byte piece[16384];
    while (const std::size_t count = file->read(piece)) {
      if (content.size() + count > limit) {
        throw Error(ErrorCode::Unsupported, Location{path},
                    fmt::format("the file is larger than the limit of {} bytes", limit));
      }
      content += text_of(Bytes(piece, count));
    }
    return content;
  });
}

}  // namespace tfkeep::storage
