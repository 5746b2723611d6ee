// Loaded with LD_PRELOAD, this numbers a program's operations on the files below its working
// folder, and makes one of them go wrong.
//
//   FAULT_TRACE=FILE   Appends a line "operation path" for each.
//   FAULT_AT=N         The one that goes wrong, counted from 0.
//   FAULT_SIGNAL=S     It is preceded by this signal,
//   FAULT_ERRNO=E      or it fails with this error,
//   FAULT_LASTS=A,B    as do all later operations of these names.
//   FAULT_IDLE=1       Nothing is counted until the program unsets this.
//   FAULT_WAKE=PID     Continues that process once this one has to wait for a lock.
//   FAULT_FUSE=1       Files seem to lie on a FUSE mount, whose locks nobody else sees.
//   FAULT_FUSE=2       It cannot rename a folder either, like gcsfuse,
//   FAULT_FUSE=3       nor a file, like Mountpoint for S3.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

long setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : -1;
}

/// `path` as seen from the working folder; null if it lies elsewhere.
const char* below_working_folder(const char* path) {
  if (path[0] == '\0' || std::strcmp(path, "-") == 0) return nullptr;
  if (path[0] != '/') return path;
  char folder[PATH_MAX];
  const long size = syscall(SYS_getcwd, folder, sizeof folder) - 1;
  if (size <= 0 || std::strncmp(path, folder, size) != 0) return nullptr;
  if (path[size] == '\0') return ".";
  if (path[size] != '/') return nullptr;
  const char* const rest = path + size + 1;
  return std::strncmp(rest, "./", 2) == 0 ? rest + 2 : rest;  // As the library anchors a path.
}

void trace(const char* operation, const char* path) {
  const char* name = std::getenv("FAULT_TRACE");
  if (name == nullptr) return;
  char line[PATH_MAX + 32];
  const int size = std::snprintf(line, sizeof line, "%s %s\n", operation, path);
  const long file = syscall(SYS_openat, AT_FDCWD, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
  syscall(SYS_write, file, line, size);
  syscall(SYS_close, file);
}

bool fails(const char* operation, const char* path) {
  static std::atomic<long> count{0};
  if (setting("FAULT_IDLE") > 0) return false;
  path = below_working_folder(path);
  if (path == nullptr) return false;
  trace(operation, path);
  const long number = count++;
  const long chosen = setting("FAULT_AT");
  if (chosen < 0 || number < chosen) return false;
  if (const long signal = setting("FAULT_SIGNAL"); signal > 0) {
    if (number == chosen) kill(getpid(), static_cast<int>(signal));
    return false;
  }
  const char* lasting = std::getenv("FAULT_LASTS");
  if (lasting != nullptr ? std::strstr(lasting, operation) == nullptr : number != chosen)
    return false;
  errno = static_cast<int>(setting("FAULT_ERRNO"));
  return true;
}

bool fails(const char* operation, int descriptor) {
  char link[32];
  char path[PATH_MAX] = {};
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  const int before = errno;
  syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
  errno = before;
  return path[0] == '/' && fails(operation, path);
}

bool cannot_rename(const char* from) {
  struct stat status{};
  const long mount = setting("FAULT_FUSE");
  if (mount < 2 || (mount == 2 && REAL(stat)(from, &status) == 0 && !S_ISDIR(status.st_mode)))
    return false;
  errno = ENOSYS;
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return fails(creates ? "create" : "open", path) ? -1 : REAL(open)(path, flags, mode);
}

ssize_t read(int file, void* target, size_t size) {
  return fails("read", file) ? -1 : REAL(read)(file, target, size);
}

ssize_t pread(int file, void* target, size_t size, off_t offset) {
  return fails("read", file) ? -1 : REAL(pread)(file, target, size, offset);
}

ssize_t write(int file, const void* bytes, size_t size) {
  return fails("write", file) ? -1 : REAL(write)(file, bytes, size);
}

// No power is lost in these tests, so they need not wait for the disk.
int fsync(int file) { return fails("sync", file) ? -1 : 0; }

int close(int file) {
  // Closing what was only read cannot fail.
  const bool has_failed = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY && fails("close", file);
  const int result = REAL(close)(file);
  return has_failed ? -1 : result;
}

int stat(const char* path, struct stat* status) noexcept {
  return fails("stat", path) ? -1 : REAL(stat)(path, status);
}

int lstat(const char* path, struct stat* status) noexcept {
  return fails("stat", path) ? -1 : REAL(lstat)(path, status);
}

int fstat(int file, struct stat* status) noexcept {
  return fails("size", file) ? -1 : REAL(fstat)(file, status);
}

DIR* opendir(const char* path) { return fails("list", path) ? nullptr : REAL(opendir)(path); }

int mkdir(const char* path, mode_t mode) noexcept {
  return fails("mkdir", path) ? -1 : REAL(mkdir)(path, mode);
}

int link(const char* from, const char* to) noexcept {
  return fails("link", to) ? -1 : REAL(link)(from, to);
}

int rename(const char* from, const char* to) noexcept {
  return fails("rename", to) || cannot_rename(from) ? -1 : REAL(rename)(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) noexcept {
  return fails("rename", to) || cannot_rename(from)
             ? -1
             : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int remove(const char* path) noexcept { return fails("remove", path) ? -1 : REAL(remove)(path); }

int flock(int file, int operation) noexcept {
  static std::atomic<int> refusals{0};
  if (operation != LOCK_UN && fails("lock", file)) return -1;
  if (setting("FAULT_FUSE") > 0) return 0;
  const int result = REAL(flock)(file, operation);
  // A few refusals are only tries.
  if (result != 0 && ++refusals == 5 && setting("FAULT_WAKE") > 0)
    kill(static_cast<pid_t>(setting("FAULT_WAKE")), SIGCONT);
  return result;
}

int statfs(const char* path, struct statfs* status) noexcept {
  const int result = REAL(statfs)(path, status);
  if (setting("FAULT_FUSE") > 0) status->f_type = FUSE_SUPER_MAGIC;
  return result;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
