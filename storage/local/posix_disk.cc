// The only file that makes I/O system calls.

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/text.h"
#include "storage/local/disk.h"
#include "storage/streams.h"

namespace tfkeep::storage {
namespace {

constexpr std::size_t direct_alignment = 4096;
// Linux moves under 2 GiB in a call; smaller calls also notice an interrupt sooner.
constexpr std::size_t largest_transfer = std::size_t{64} << 20;

[[noreturn]] void fail(const Path& path, const char* action, int number = errno) {
  ErrorCode code = ErrorCode::Io;
  const char* remedy = "";
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      code = ErrorCode::NotFound;
      remedy = "check the path";
      break;
    case EEXIST:
      code = ErrorCode::AlreadyExists;
      remedy = "choose another name";
      break;
    case EPIPE:
      code = ErrorCode::BrokenPipe;
      break;
    case ENOSPC:
    case EDQUOT:
      remedy = "free some space, or write to another disk";
      break;
    case EFBIG:
      remedy = "raise the limit on file size (ulimit -f), or write to another disk";
      break;
    case EACCES:
    case EROFS:
      remedy = "check the permissions";
      break;
    default:
      break;
  }
  throw Error(code, Location{path},
              std::string("cannot ") + action + ": " + std::generic_category().message(number),
              remedy);
}

template <class Call>
auto retrying(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

std::atomic<int> stream_writes{0};

class PosixFile : public DiskFile {
 public:
  PosixFile(Path path, int descriptor) : DiskFile(std::move(path)), descriptor_(descriptor) {}
  ~PosixFile() override {
    if (descriptor_ < 0) return;
    // Closing alone would leave the lock with any child forked since.
    if (locked_by_ != 0 && locked_by_ == getpid()) flock(descriptor_, LOCK_UN);
    ::close(descriptor_);
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const override {
    const std::uint64_t before = known_size_;
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) fail(path(), "examine");
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    const auto size = static_cast<std::uint64_t>(status.st_size);
    // Most formats cannot tell an end that was cut off from their true one, so it is caught here.
    if (size < before) {
      throw Error(ErrorCode::Io, Location{path()}, "the file shrank while it was being read",
                  "try again once nothing is changing it");
    }
    known_size_ = size;
    return size;
  }

  std::size_t read(MutableBytes target) override {
    wait_until(POLLIN);
    const ssize_t count = retrying([&] {
      return ::read(descriptor_, target.data(), std::min(target.size(), largest_transfer));
    });
    if (count < 0) fail(path(), "read");
    if (count == 0 && known_size_ != 0) std::ignore = size();
    return static_cast<std::size_t>(count);
  }

  [[nodiscard]] std::size_t read_at(std::uint64_t offset, MutableBytes target) const override {
    std::size_t done = 0;
    while (done < target.size()) {
      throw_if_interrupted();
      const ssize_t count = retrying([&] {
        return pread(descriptor_, target.data() + done,
                     std::min(target.size() - done, largest_transfer),
                     static_cast<off_t>(offset + done));
      });
      if (count < 0) fail(path(), "read");
      if (count == 0) {
        if (offset + done < known_size_) std::ignore = size();
        break;
      }
      done += static_cast<std::size_t>(count);
    }
    return done;
  }

  [[nodiscard]] std::shared_ptr<const std::byte> map(std::uint64_t offset,
                                                     std::size_t size) const override {
    const std::size_t lead = offset % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t length = std::max<std::size_t>(lead + size, 1);
    void* mapping = mmap(nullptr, length, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor_,
                         static_cast<off_t>(offset - lead));
    if (mapping == MAP_FAILED) fail(path(), "map");
    return {static_cast<const std::byte*>(mapping) + lead,
            [mapping, length](const std::byte*) { munmap(mapping, length); }};
  }

  void write(Bytes bytes) override {
    set_direct(false);
    write_all(bytes);
  }

  void write_uncached(Bytes bytes) override {
    const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
    set_direct((address | bytes.size() | written_) % direct_alignment == 0);
    write_all(bytes);
  }

  void sync() override {
    // EINVAL means that this kind of file has nothing to sync.
    if (retrying([&] { return fsync(descriptor_); }) != 0 && errno != EINVAL) fail(path(), "sync");
  }

  LockResult try_lock(Lock lock) override {
    if (flock(descriptor_, (lock == Lock::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
      return errno == EWOULDBLOCK ? LockResult::Busy : LockResult::Unsupported;
    }
    locked_by_ = getpid();
    return LockResult::Taken;
  }

  void close() override {
    if (descriptor_ < 0) return;
    if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) fail(path(), "close");
  }

 protected:
  [[nodiscard]] bool is_terminal() const { return isatty(descriptor_) != 0; }

 private:
  void write_all(Bytes bytes) {
    while (!bytes.empty()) {
      const ssize_t count =
          ::write(descriptor_, bytes.data(), std::min(bytes.size(), largest_transfer));
      if (count >= 0) {
        bytes = bytes.subspan(static_cast<std::size_t>(count));
        written_ += static_cast<std::size_t>(count);
      } else if (errno == EINVAL && direct_) {
        set_direct(false);  // Some file systems take the flag and then refuse the write.
      } else if (errno == EAGAIN) {
        wait_until(POLLOUT);
      } else if (errno != EINTR) {
        fail(path(), "write");
      }
    }
  }

  // Polls, because the signal behind an interrupt may have gone to another thread.
  void wait_until(short event) const {
    pollfd request{.fd = descriptor_, .events = event};
    constexpr int patience_ms = 100;
    do {
      throw_if_interrupted();
    } while (retrying([&] { return poll(&request, 1, patience_ms); }) == 0);
  }

  void set_direct(bool direct) {
    if (direct == direct_) return;
    const int flags = fcntl(descriptor_, F_GETFL) & ~O_DIRECT;
    direct_ = fcntl(descriptor_, F_SETFL, flags | (direct ? O_DIRECT : 0)) == 0 && direct;
  }

  int descriptor_;
  mutable std::atomic<std::uint64_t> known_size_{0};
  std::uint64_t written_ = 0;
  bool direct_ = false;
  pid_t locked_by_ = 0;
};

/// Stdout, a pipe or a device.
class OutputStream final : public PosixFile {
 public:
  using PosixFile::PosixFile;

  void write_uncached(Bytes bytes) override { write(bytes); }

  void write(Bytes bytes) override {
    ++stream_writes;
    const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counted(
        &stream_writes, [](std::atomic<int>* count) { --*count; });
    throw_if_interrupted();
    if (!escapes_) return PosixFile::write(bytes);
    std::string shown;
    for (std::string_view rest = text_of(bytes); !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      shown.append(printable(line)).append(rest.substr(line.size(), 1));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    PosixFile::write(bytes_of(shown));
  }

  /// Keeps the data's control characters from acting on a terminal.
  void escape_if_terminal() { escapes_ = is_terminal(); }

 private:
  bool escapes_ = false;
};

/// A copy of `descriptor` that is none of the three standard ones.
int duplicate(int descriptor, const Path& name) {
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) fail(name, "open");
  return copy;
}

template <class Kind = PosixFile>
std::unique_ptr<Kind> open_with(const Path& path, int flags, const char* action,
                                unsigned permissions = 0) {
  const int descriptor = retrying([&] {
    const int result = ::open(path.c_str(), flags | O_CLOEXEC, permissions);
    if (result < 0 && errno == EINTR) throw_if_interrupted();  // A pipe waits for its other end.
    return result;
  });
  if (descriptor < 0) fail(path, action);
  auto file = std::make_unique<Kind>(path, descriptor);
  // In the place of a closed stdout or stderr, the file would get what the program prints.
  if (descriptor <= STDERR_FILENO) file = std::make_unique<Kind>(path, duplicate(descriptor, path));
  return file;
}

std::unique_ptr<OutputStream> open_stdout() {
  return std::make_unique<OutputStream>("stdout", duplicate(STDOUT_FILENO, "stdout"));
}

FileKind kind_of(const struct stat& status) {
  if (S_ISREG(status.st_mode)) return FileKind::Regular;
  return S_ISDIR(status.st_mode) ? FileKind::Folder : FileKind::Other;
}

class PosixDisk final : public Disk {
 public:
  std::unique_ptr<DiskFile> open(const Path& path) override {
    std::unique_ptr<DiskFile> file = open_with(path, O_RDONLY, "open");
    std::ignore = file->size();  // From here on, shrinking is noticed.
    return file;
  }

  std::unique_ptr<DiskFile> create(const Path& path, unsigned permissions) override {
    return open_with(path, O_WRONLY | O_CREAT | O_EXCL, "create", permissions);
  }

  DiskStatus status(const Path& path) override {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) fail(path, "examine");
      return {};
    }
    return {{.kind = kind_of(status),
             .size = static_cast<std::uint64_t>(status.st_size),
             .modified = static_cast<double>(status.st_mtim.tv_sec) +
                         static_cast<double>(status.st_mtim.tv_nsec) * 1e-9,
             .id = {status.st_dev, status.st_ino}},
            status.st_mode & 0777};
  }

  std::vector<std::string> list(const Path& folder) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
    if (!stream) fail(folder, "list");
    std::vector<std::string> names;
    for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) fail(folder, "list");
    std::sort(names.begin(), names.end());
    return names;
  }

  void rename(const Path& from, const Path& to, Existing existing) override {
    if (existing == Existing::Refuse) {
      if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return;
      if (errno != EINVAL && errno != ENOSYS) fail(to, "create");
      // NFS and some FUSE mounts lack the flag, which leaves looking first.
      if (status(to).kind != FileKind::Missing) fail(to, "create", EEXIST);
    }
    if (std::rename(from.c_str(), to.c_str()) != 0) fail(to, "create");
  }

  bool link(const Path& from, const Path& to) override {
    if (::link(from.c_str(), to.c_str()) == 0) return true;
    if (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS || errno == EXDEV) return false;
    fail(to, "create");
  }

  void remove(const Path& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) fail(path, "remove");
  }

  bool create_folder(const Path& folder) override {
    if (mkdir(folder.c_str(), 0777) == 0) return true;
    if (errno != EEXIST) fail(folder, "create the folder");
    return false;
  }

  void sync_folder(const Path& folder) override {
    open_with(folder, O_RDONLY | O_DIRECTORY, "sync")->sync();
  }
};

}  // namespace

Disk& posix_disk() {
  // Never destroyed, so that objects with static lifetime can still close their files.
  static auto* const calls = new PosixDisk;
  return *calls;
}

EntryStatus entry_status(const Path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) fail(path, "examine");
    return {};
  }
  return {kind_of(status), status.st_uid == geteuid(),
          fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                      status.st_mtim.tv_nsec)};
}

std::unique_ptr<File> standard_input() {
  return std::make_unique<PosixFile>("stdin", duplicate(STDIN_FILENO, "stdin"));
}

std::unique_ptr<Writer> standard_output() { return open_stdout(); }

std::unique_ptr<Writer> open_stream(const Path& path) {
  auto stream = path == "-" ? open_stdout() : open_with<OutputStream>(path, O_WRONLY, "open");
  stream->escape_if_terminal();
  return stream;
}

bool is_writing_to_stream() noexcept { return stream_writes.load() != 0; }

}  // namespace tfkeep::storage
