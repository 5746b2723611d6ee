#include "tests/support/memory_store.h"

#include <tfkeep/runtime.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>

#include "base/clock.h"
#include "storage/output_file.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using Path = std::filesystem::path;
using Object = MemoryStore::Object;

/// A hold on NAME is the object "FOLDER/.tfkeep-holds/NAME/NUMBER".
constexpr std::string_view holds_folder = ".tfkeep-holds";

MemoryStore& bucket() { return MemoryStore::get(); }
std::string prefix_of(const Path& folder) { return MemoryStore::key_of(folder) + '/'; }
Object object_of(std::string bytes) { return {std::make_shared<std::string>(std::move(bytes))}; }

Error missing(const Path& path) {
  return {ErrorCode::NotFound, Location{path}, "there is no such object", "check the path"};
}

/// A conditional put was refused, because another writer came first.
struct Overtaken {};

template <class Attempt>
auto until_not_overtaken(Attempt attempt) {
  while (true) {
    try {
      return attempt();
    } catch (const Overtaken&) {
      throw_if_interrupted();
    }
  }
}

class ObjectReader final : public File {
 public:
  ObjectReader(Path path, std::function<Object()> current)
      : File(std::move(path)), current_(std::move(current)) {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override {
    return current_().bytes->size();
  }
  std::size_t read(MutableBytes target) override {
    const std::size_t count = read_at(position_, target);
    position_ += count;
    return count;
  }
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    const auto bytes = current_().bytes;
    return offset < bytes->size()
               ? bytes->copy(reinterpret_cast<char*>(target.data()), target.size(), offset)
               : 0;
  }
  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t /*size*/) const override {
    const auto bytes = current_().bytes;
    return {bytes, bytes_of(*bytes).data() + offset};
  }

 private:
  std::function<Object()> current_;
  std::uint64_t position_ = 0;
};

class CallingWriter final : public Writer {
 public:
  explicit CallingWriter(std::function<void(Bytes)> take) : take_(std::move(take)) {}
  void write(Bytes bytes) override { take_(bytes); }
  void close() override {}

 private:
  std::function<void(Bytes)> take_;
};

/// Remembers a folder's objects, so that a put can demand that its object is still the same.
class FolderView final : public FolderUpdate {
 public:
  explicit FolderView(const Path& folder)
      : prefix_(prefix_of(folder)), seen_(bucket().objects(prefix_)) {}

  void put(const Path& path, std::string_view content) override {
    put(path, object_of(std::string(content)));
  }
  void put(const Path& path, Object object) {
    const std::string key = MemoryStore::key_of(path);
    const std::uint64_t generation = bucket().put(key, std::move(object), seen_[key].generation);
    if (generation == 0) throw Overtaken();
    seen_[key].generation = generation;
  }
  void erase(const Path& path) {
    const std::string key = MemoryStore::key_of(path);
    bucket().erase(key, seen_[key].generation);
    seen_.erase(key);
  }
  [[nodiscard]] Object seen(const Path& path) { return seen_[MemoryStore::key_of(path)]; }

  std::set<std::string> held_names() override {
    std::set<std::string> names;
    for (const auto& [key, object] : seen_) {
      if (key.starts_with(prefix_ + std::string(holds_folder)))
        names.insert(Path(key).parent_path().filename());
    }
    return names;
  }
  void clear_killed_writes() override {}  // Memory does not outlive its process.

 private:
  std::string prefix_;
  MemoryStore::Objects seen_;
};

/// Its files are uploads that have not been completed, which no listing shows.
class Uploads final : public Output {
 public:
  explicit Uploads(const Destination& destination)
      : path_(destination.path),
        folder_(destination.form == Destination::Form::Folder ? path_ : folder_of(path_)) {}

  Added add(const Path& /*path*/) override {
    const std::lock_guard lock(mutex_);
    const auto bytes = files_.emplace_back(std::make_shared<std::string>());
    return {files_.size() - 1,
            std::make_unique<CallingWriter>([bytes](Bytes more) { *bytes += text_of(more); })};
  }

  FileNumber adopt(const Path& file, Original original) override {
    const FileNumber number = add_file(*this, path_, read_file(file, UINT64_MAX));
    if (original == Original::Goes) bucket().erase(MemoryStore::key_of(file));
    return number;
  }

  std::unique_ptr<File> read_back(FileNumber number) override {
    return std::make_unique<ObjectReader>(path_,
                                          [bytes = files_.at(number)] { return Object{bytes}; });
  }

  void commit(const std::function<Plan()>& make_plan) override {
    throw_if_interrupted();
    until_not_overtaken([&] {
      FolderView folder(folder_);
      carry_out(make_plan(), folder);
    });
  }

 private:
  void carry_out(const Plan& plan, FolderView& folder) const {
    // Going on from the interim names would take a copy of every object.
    const std::vector<Plan::NewFile>& files = plan.interim.empty() ? plan.files : plan.interim;
    std::set<Path> obsolete(plan.obsolete.begin(), plan.obsolete.end());
    for (const Plan::NewFile& file : files) {
      obsolete.erase(file.name);
      const bool is_taken =
          folder.seen(folder_ / file.name).bytes && !std::ranges::count(plan.replaced, file.name);
      if (is_taken && plan.existing == Existing::Refuse)
        throw refusal_to_replace(folder_ / file.name);
    }
    for (const Path& name : plan.replaced) folder.erase(folder_ / name);
    std::size_t done = 0;
    try {
      for (; done < files.size(); ++done)
        folder.put(folder_ / files[done].name,
                   {.bytes = files_.at(files[done].number), .mark = files[done].mark});
    } catch (const Overtaken&) {
      for (const Plan::NewFile& file : std::span(files).first(done))
        folder.erase(folder_ / file.name);
      throw;
    }
    for (const Path& name : obsolete) folder.erase(folder_ / name);
  }

  Path path_;
  Path folder_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<std::string>> files_;
};

struct MarkerHold final : NameHold {
  explicit MarkerHold(std::string marker) : key(std::move(marker)) {
    bucket().put(key, object_of(""));
  }
  ~MarkerHold() override { bucket().erase(key); }
  std::string key;
};

FileStatus status_of_object(const Object& object) {
  return {FileKind::Regular, object.bytes->size(), object.modified, {1, object.id}};
}

}  // namespace

MemoryStore& MemoryStore::get() {
  static MemoryStore* const store = [] {
    auto* const made = new MemoryStore;
    add_store("mem", *made);
    return made;
  }();
  return *store;
}

std::string MemoryStore::key_of(const Path& path) {
  constexpr std::string_view scheme = "mem://";
  if (!path.native().starts_with(scheme))
    throw Error(ErrorCode::InvalidArgument, Location{path}, "this URL has been spoilt");
  return (path.native().substr(scheme.size()) / Path()).lexically_normal().parent_path();
}

MemoryStore::Objects MemoryStore::objects(const std::string& prefix) {
  const std::lock_guard lock(one_request_);
  const auto first = objects_.lower_bound(prefix);
  return {first, std::find_if(first, objects_.end(),
                              [&](const auto& entry) { return !entry.first.starts_with(prefix); })};
}

Object MemoryStore::find(const std::string& key) {
  const std::lock_guard lock(one_request_);
  return objects_.contains(key) ? objects_[key] : Object{};
}

std::uint64_t MemoryStore::put(const std::string& key, Object object,
                               std::optional<std::uint64_t> expected) {
  const std::lock_guard lock(one_request_);
  if (expected && *expected != (objects_.contains(key) ? objects_[key].generation : 0)) return 0;
  object.generation = ++generations_;
  if (object.id == 0) object.id = object.generation;
  if (object.modified == 0) object.modified = unix_seconds_now();
  objects_[key] = std::move(object);
  return generations_;
}

void MemoryStore::erase(const std::string& key, std::optional<std::uint64_t> expected) {
  const std::lock_guard lock(one_request_);
  const auto found = objects_.find(key);
  if (found != objects_.end() && (!expected || *expected == found->second.generation))
    objects_.erase(found);
}

FileStatus MemoryStore::status(const Path& path) {
  if (const Object object = find(key_of(path)); object.bytes) return status_of_object(object);
  if (objects(prefix_of(path)).empty()) return {};
  return {.kind = FileKind::Folder, .id = {2, std::hash<std::string>()(key_of(path))}};
}

std::vector<std::string> MemoryStore::list(const Path& folder) {
  const std::string prefix = prefix_of(folder);
  std::set<std::string> names;
  for (const auto& [key, object] : objects(prefix))
    names.insert(key.substr(prefix.size(), key.find('/', prefix.size()) - prefix.size()));
  if (names.empty()) throw missing(folder);
  names.erase(std::string(holds_folder));
  return {names.begin(), names.end()};
}

std::unique_ptr<File> MemoryStore::open(const Path& path, std::string_view version) {
  const Object opened = find(key_of(path));
  if (!opened.bytes) throw missing(path);
  if (!version.empty() && version != version_of(status_of_object(opened))) throw changed_file(path);
  return std::make_unique<ObjectReader>(path, [this, opened, key = key_of(path)] {
    Object now = find(key);
    return now.id == opened.id ? now : opened;
  });
}

std::unique_ptr<Output> MemoryStore::begin_output(const Destination& destination) {
  return std::make_unique<Uploads>(destination);
}

std::unique_ptr<Writer> MemoryStore::open_log(const Path& path) {
  const std::string key = key_of(path);
  if (put(key, object_of(""), 0) == 0) throw refusal_to_replace(path);
  return std::make_unique<CallingWriter>([this, key, log = find(key)](Bytes more) mutable {
    log.bytes = std::make_shared<std::string>(*log.bytes + std::string(text_of(more)));
    put(key, {.bytes = log.bytes, .id = log.id});
  });
}

bool MemoryStore::has_mark(const Path& folder, const Path& name, std::string_view mark) {
  return find(key_of(folder / name)).mark == mark;
}

void MemoryStore::update(const Path& folder, const std::function<void(FolderUpdate&)>& change) {
  until_not_overtaken([&] {
    FolderView view(folder);
    change(view);
  });
}

std::unique_ptr<NameHold> MemoryStore::hold_name(
    const Path& folder, const std::function<std::string(FolderUpdate&)>& choose) {
  static std::atomic<std::uint64_t> holds{0};
  return until_not_overtaken([&] {
    FolderView view(folder);
    const std::string name = choose(view);
    const std::string markers = prefix_of(folder / holds_folder / name);
    auto hold = std::make_unique<MarkerHold>(markers + std::to_string(++holds));
    if (!view.held_names().contains(name) && objects(markers).size() > 1) throw Overtaken();
    // Another may have taken the name, used it and let it go since the view was made.
    if (choose(view) != name) throw Overtaken();
    return hold;
  });
}

void MemoryStore::remove(std::span<const Path> files) {
  for (const Path& file : files) erase(key_of(file));
}

// NOLINTNEXTLINE(bugprone-exception-escape): a spoilt URL should end the test
void MemoryStore::discard_folder(const Path& folder, Contents contents) noexcept {
  if (contents == Contents::Spare) return;
  for (const auto& [key, object] : objects(prefix_of(folder))) erase(key);
}

std::vector<std::string> MemoryStore::clear_killed_writes(const Path& folder,
                                                          KilledCommits /*commits*/) {
  return is_folder(folder) ? list(folder) : std::vector<std::string>();
}

}  // namespace tfkeep::test
