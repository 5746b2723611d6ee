#include "storage/bucket/bucket_store.h"

#include <fmt/core.h>

#include "base/notes.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "storage/bucket/address.h"
#include "storage/bucket/bucket_output.h"
#include "storage/bucket/commit_turn.h"
#include "storage/bucket/folder_update.h"
#include "storage/bucket/listings.h"
#include "storage/bucket/notice.h"
#include "storage/bucket/read_cache.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/upload.h"
#include "storage/output_file.h"

namespace tfkeep::storage {
namespace {

/// An object cannot be appended to, so each write puts all of it again.
class LogObject final : public Writer {
 public:
  explicit LogObject(ObjectName name) : name_(std::move(name)) {}

  void write(Bytes bytes) override {
    if (bytes.empty()) return;
    content_ += text_of(bytes);
    // A program that is interrupted still wants its last events.
    const Persisting to_the_end({.after_interrupt = Patience::endless});
    Written version = put_over(version_);
    if (!version && version_.empty()) throw refusal_to_replace(name_.path());
    if (!version) version = put_over("");  // Somebody has deleted the run.
    if (!version) throw overtaken(name_.path());
    version_ = *version;
    Look::again();
  }
  void close() override {}

 private:
  /// The condition keeps a request that was given up from undoing a later one.
  Written put_over(const std::string& version) {
    const Labels labels{random_id()};
    return unless_already_done(service_of(name_).put(name_, bytes_of(content_), labels, version),
                               name_, labels);
  }

  ObjectName name_;
  std::string content_;
  std::string version_;
};

/// A file's version holds its size, so that it can be opened without a request.
std::string version_text(const ObjectInfo& info) {
  return fmt::format("{} {}", info.size, info.version);
}

std::optional<PinnedObject> pinned(const Path& path, std::string version, Growth growth) {
  ObjectName name = object_name_of(path);
  if (version.empty()) {
    const std::optional<ObjectInfo> info = Listings::current()->object(name);
    if (!info) return std::nullopt;
    version = version_text(*info);
  }
  return PinnedObject{std::move(name), version.substr(version.find(' ') + 1),
                      std::strtoull(version.c_str(), nullptr, 10), growth};
}

FileId id_of(const ObjectName& name, FileKind kind) {
  const std::hash<std::string> hash;
  return {hash(fmt::format("{}:{} {}", name.scheme, name.bucket, static_cast<int>(kind))),
          hash(name.key)};
}

class BucketStore final : public Store {
 public:
  FileStatus status(const Path& path) override {
    const ObjectName name = object_name_of(path);
    const std::shared_ptr<Listings> listings = Listings::current();
    const std::optional<ObjectInfo> info =
        path.has_filename() ? listings->object(name) : std::nullopt;
    // Some programs mark a folder with an empty object of its name.
    if ((!info || info->size == 0) && listings->is_folder(name))
      return {.kind = FileKind::Folder, .id = id_of(name, FileKind::Folder)};
    if (!info) return {};
    return {FileKind::Regular, info->size, info->modified, id_of(name, FileKind::Regular),
            version_text(*info)};
  }

  void throw_if_denied(const Path& path) override {
    Listings::current()->throw_if_denied(object_name_of(path));
  }

  std::vector<std::string> list(const Path& folder) override {
    const ObjectName name = object_name_of(folder);
    const std::shared_ptr<Listings> listings = Listings::current();
    const Listings::Entries entries = listings->entries(name);
    if (entries.empty() && !listings->is_folder(name)) throw missing_object(folder);
    std::vector<std::string> names;
    for (const auto& [entry, info] : entries) {
      if (entry.empty() || entry == "." || entry == "..") {
        throw Error(ErrorCode::Unsupported, Location{folder},
                    fmt::format("some keys here go on with {}, which no path can name",
                                quote('/' + entry + '/')),
                    "rename those objects");
      }
      if (!is_own_object(entry)) names.push_back(entry);
    }
    return names;
  }

  void will_walk(const Path& folder) override {
    if (Look::current() != nullptr) Listings::current()->all_below(object_name_of(folder));
  }

  std::unique_ptr<File> open(const Path& path, std::string_view version) override {
    return open_pinned(path, version, Growth::Forbidden);
  }

  std::unique_ptr<File> open_growing(const Path& path, std::string_view listed_version) override {
    return open_pinned(path, listed_version, Growth::Allowed);
  }

  void will_read(std::span<const ExpectedFile> files, std::uint64_t bytes_each) override {
    const auto is_ours = [&](const ExpectedFile& file) {
      return &store_of(file.path) == this && (!file.version.empty() || Look::current() != nullptr);
    };
    std::vector<ObjectName> unlisted;
    for (const ExpectedFile& file : files) {
      if (file.version.empty() && is_ours(file)) unlisted.push_back(object_name_of(file.path));
    }
    Listings::current()->will_ask_about(std::move(unlisted));
    std::vector<PinnedObject> objects;
    for (const ExpectedFile& file : files) {
      if (!is_ours(file)) continue;
      if (auto object = pinned(file.path, file.version, file.growth))
        objects.push_back(std::move(*object));
    }
    read_ahead_in(objects, bytes_each);
  }

  std::unique_ptr<Output> begin_output(const Destination& destination) override {
    return begin_bucket_output(destination);
  }

  std::unique_ptr<Writer> open_log(const Path& path) override {
    if (is_web_scheme(scheme_of(path))) throw read_only(path);
    return std::make_unique<LogObject>(object_name_of(path));
  }

  bool has_mark(const Path& folder, const Path& name, std::string_view mark) override {
    const ObjectName object = object_name_of(folder / name);
    const std::optional<ObjectInfo> info = service_of(object).head(object);
    return info && info->labels.mark == label_for_mark(mark);
  }

  void update(const Path& folder, const std::function<void(FolderUpdate&)>& change) override {
    update_bucket_folder(folder, change);
  }

  std::unique_ptr<NameHold> hold_name(
      const Path& folder, const std::function<std::string(FolderUpdate&)>& choose) override {
    return hold_bucket_name(folder, choose);
  }

  bool is_unfinished(const Path& folder) override { return is_unfinished_in_bucket(folder); }

  void await_commits(const Path& folder, const std::string& pattern) override {
    await_bucket_commits(folder, pattern);
  }

  void remove(std::span<const Path> first, std::span<const Path> others) override {
    for (const std::span<const Path> files : {first, others}) {
      if (!files.empty()) Look::again();
      side_by_side(files.size(), [&](std::size_t index) {
        const ObjectName name = object_name_of(files[index]);
        service_of(name).remove(name, {});
      });
    }
  }

  void discard_folder(const Path& folder, Contents contents) noexcept override {
    if (contents == Contents::Spare) return;
    tidy([&] {
      const ObjectName name = object_name_of(folder);
      const auto found = Listings().all_below(name);
      const std::vector<std::pair<std::string, ObjectInfo>> objects(found.begin(), found.end());
      side_by_side(objects.size(), [&](std::size_t index) {
        const ObjectName object = name.with_key(objects[index].first);
        if (is_upload_note(object)) end_noted_upload(object, objects[index].second);
        service_of(object).remove(object, {});
      });
    });
    Look::again();
  }

  std::vector<std::string> clear_killed_writes(const Path& folder,
                                               KilledCommits /*commits*/) override {
    if (is_web_scheme(scheme_of(folder))) throw read_only(folder);
    const Look look;
    const ObjectName name = object_name_of(folder);
    try {
      const Listings::Entries entries = Listings::current()->entries(name);
      clear_old_leftovers(name, entries);
      return entries.empty() ? std::vector<std::string>() : list(folder);
    } catch (const Denied&) {
      return {};  // A writer need not be allowed to list.
    }
  }

 private:
  std::unique_ptr<File> open_pinned(const Path& path, std::string_view version, Growth growth) {
    const Look look;
    if (auto object = pinned(path, std::string(version), growth)) {
      std::unique_ptr<File> file = open_object(path, std::move(*object));
      refuse_notice(*file);
      return file;
    }
    throw_if_denied(path);
    throw missing_object(path);
  }
};

}  // namespace

Store& bucket_store() {
  static auto* const store = new BucketStore;
  return *store;
}

}  // namespace tfkeep::storage
