#include "tests/support/faulty_files.h"

#include <tfkeep/error.h>

#include <utility>

namespace tfkeep::test {
using namespace storage;

namespace {

class FaultyFile final : public DiskFile {
 public:
  FaultyFile(FaultyFiles& files, std::unique_ptr<DiskFile> real)
      : DiskFile(real->path()), files_(files), real_(std::move(real)) {}

  [[nodiscard]] std::optional<std::uint64_t> size() const override {
    return announced("size").size();
  }
  std::size_t read(MutableBytes target) override {
    return announced("read", target.size()).read(target);
  }
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    return announced("read", target.size()).read_at(offset, target);
  }
  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t size) const override {
    return announced("map", size).map(offset, size);
  }
  void write(Bytes bytes) override { announced("write", bytes.size()).write(bytes); }
  void write_uncached(Bytes bytes) override {
    announced("write", bytes.size()).write_uncached(bytes);
  }
  void sync() override { announced("sync").sync(); }
  LockResult try_lock(Lock lock) override { return real_->try_lock(lock); }
  void close() override { announced("close").close(); }

 private:
  [[nodiscard]] DiskFile& announced(std::string_view name, std::size_t size = 0) const {
    files_.announce({.name = name, .path = path(), .size = size});
    return *real_;
  }

  FaultyFiles& files_;
  std::unique_ptr<DiskFile> real_;
};

}  // namespace

FaultyFiles::FaultyFiles(std::function<void(const FileCall&)> hook, Hooks hooks)
    : hook_(std::move(hook)), hooks_(hooks) {
  replace_disk(this);
}

FaultyFiles::~FaultyFiles() { replace_disk(nullptr); }

void FaultyFiles::announce(const FileCall& call) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (hooks_ == Hooks::OneAtATime) lock.lock();
  hook_(call);
}

std::unique_ptr<DiskFile> FaultyFiles::open(const Path& path) {
  announce({"open", path});
  return std::make_unique<FaultyFile>(*this, posix_disk().open(path));
}

std::unique_ptr<DiskFile> FaultyFiles::create(const Path& path, unsigned permissions) {
  announce({"create", path});
  return std::make_unique<FaultyFile>(*this, posix_disk().create(path, permissions));
}

DiskStatus FaultyFiles::status(const Path& path) {
  announce({"status", path});
  return posix_disk().status(path);
}

std::vector<std::string> FaultyFiles::list(const Path& folder) {
  announce({"list", folder});
  return posix_disk().list(folder);
}

void FaultyFiles::rename(const Path& from, const Path& to, Existing existing) {
  announce({"rename", from, to});
  posix_disk().rename(from, to, existing);
}

bool FaultyFiles::link(const Path& from, const Path& to) {
  announce({"link", from, to});
  return has_links && posix_disk().link(from, to);
}

void FaultyFiles::remove(const Path& path) {
  announce({"remove", path});
  posix_disk().remove(path);
}

bool FaultyFiles::create_folder(const Path& folder) {
  announce({"create_folder", folder});
  return posix_disk().create_folder(folder);
}

void FaultyFiles::sync_folder(const Path& folder) {
  announce({"sync_folder", folder});
  posix_disk().sync_folder(folder);
}

void fail_call(const FileCall& call) {
  throw Error(ErrorCode::Io, Location{call.path},
              "cannot " + std::string(call.name) + ": injected failure");
}

bool run_with_failing_call(int failing, const std::function<void()>& action) {
  int calls = 0;
  const FaultyFiles files([&](const FileCall& call) {
    if (calls++ == failing) fail_call(call);
  });
  try {
    action();
  } catch (const Error&) {
    if (calls <= failing) throw;
  }
  return calls > failing;
}

}  // namespace tfkeep::test
