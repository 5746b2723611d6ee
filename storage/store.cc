#include "storage/store.h"

#include <fmt/core.h>

#include <map>

#include "storage/local/local_store.h"
#include "storage/streams.h"

namespace tfkeep::storage {
namespace {

std::map<std::string, Store*, std::less<>>& stores_by_scheme() {
  static auto* const stores = new std::map<std::string, Store*, std::less<>>;  // Outlives exit().
  return *stores;
}

}  // namespace

std::string FileStatus::stamp() const {
  return kind == FileKind::Missing ? "" : fmt::format("{} {} {}", id.number, size, modified);
}

Store& store_of(const Path& path) {
  const std::string_view scheme = scheme_of(path);
  if (scheme.empty()) return local_store();
  if (const auto found = stores_by_scheme().find(scheme); found != stores_by_scheme().end())
    return *found->second;
  // "gs://bucket" is a valid local path too, but is meant as one only if there is a folder "gs:".
  if (local_store().status(*path.begin()).kind != FileKind::Missing) return local_store();
  throw Error(ErrorCode::Unsupported, Location{path},
              "this is a URL, and tfkeep works only with local paths",
              "mount the bucket, as gcsfuse or s3fs do, or copy the files");
}

void add_store(std::string scheme, Store& store) { stores_by_scheme()[std::move(scheme)] = &store; }

bool is_local(const Path& path) { return &store_of(path) == &local_store(); }

std::string file_version(const Path& path, const FileStatus& status) {
  return status.kind == FileKind::Regular ? store_of(path).version_of(status) : "";
}

Error changed_file(const Path& path) {
  return {ErrorCode::Io, Location{path}, "the file was replaced or changed after the reading began",
          "open it again to read the new content"};
}

std::unique_ptr<File> open_input(const Path& path, std::string_view version) {
  if (path == "-") return standard_input();
  if (is_folder(path))
    throw Error(ErrorCode::WrongKind, Location{path}, "this is a folder", "name a file in it");
  return store_of(path).open(path, version);
}

std::string read_file(const Path& path, std::uint64_t limit) {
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
}

}  // namespace tfkeep::storage
