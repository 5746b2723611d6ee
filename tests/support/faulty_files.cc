#include "tests/support/faulty_files.h"

#include <tfkeep/error.h>

#include <utility>

namespace tfkeep::test {
namespace {

using namespace storage;

class FaultyFile final : public File {
 public:
  FaultyFile(FaultyFiles& files, std::unique_ptr<File> real)
      : File(real->path()), files_(files), real_(std::move(real)) {}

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
  void write(Bytes bytes, Cache cache) override {
    announced("write", bytes.size()).write(bytes, cache);
  }
  void sync() override { announced("sync").sync(); }
  LockResult try_lock(Lock lock) override { return real_->try_lock(lock); }
  void close() override { announced("close").close(); }

 private:
  [[nodiscard]] File& announced(std::string_view name, std::size_t size = 0) const {
    files_.announce({.name = name, .path = path(), .size = size});
    return *real_;
  }

  FaultyFiles& files_;
  std::unique_ptr<File> real_;
};

}  // namespace

FaultyFiles::FaultyFiles(std::function<void(const FileCall&)> hook, Hooks hooks)
    : hook_(std::move(hook)), hooks_(hooks) {
  replace_file_system(this);
}

FaultyFiles::~FaultyFiles() { replace_file_system(nullptr); }

void FaultyFiles::announce(const FileCall& call) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (hooks_ == Hooks::OneAtATime) lock.lock();
  hook_(call);
}

std::unique_ptr<File> FaultyFiles::open(const Path& path) {
  announce({"open", path});
  return std::make_unique<FaultyFile>(*this, operating_system_files().open(path));
}

std::unique_ptr<File> FaultyFiles::create(const Path& path, unsigned permissions) {
  announce({"create", path});
  return std::make_unique<FaultyFile>(*this, operating_system_files().create(path, permissions));
}

FileStatus FaultyFiles::status(const Path& path) {
  announce({"status", path});
  return operating_system_files().status(path);
}

std::vector<std::string> FaultyFiles::list(const Path& folder) {
  announce({"list", folder});
  return operating_system_files().list(folder);
}

void FaultyFiles::rename(const Path& from, const Path& to, Existing existing) {
  announce({"rename", from, to});
  operating_system_files().rename(from, to, existing);
}

bool FaultyFiles::link(const Path& from, const Path& to) {
  announce({"link", from, to});
  return has_links && operating_system_files().link(from, to);
}

void FaultyFiles::remove(const Path& path) {
  announce({"remove", path});
  operating_system_files().remove(path);
}

bool FaultyFiles::create_folder(const Path& folder) {
  announce({"create_folder", folder});
  return operating_system_files().create_folder(folder);
}

void FaultyFiles::sync_folder(const Path& folder) {
  announce({"sync_folder", folder});
  operating_system_files().sync_folder(folder);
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
