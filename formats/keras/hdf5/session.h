#pragma once

#include <hdf5.h>

#include <exception>
#include <functional>
#include <utility>

#include "base/bytes.h"
#include "base/paths.h"

namespace tfkeep::formats::hdf5 {

/// Owns any of libhdf5's identifiers.
class Handle {
 public:
  explicit Handle(hid_t id = -1) noexcept : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const noexcept { return id_; }  // NOLINT(google-explicit-constructor)
  hid_t release() noexcept { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

/// What libhdf5 takes for a file. It opens none itself, so a file may lie in a bucket or an
/// archive, and none can lead it to another.
struct Backing {
  std::uint64_t size = 0;
  std::function<void(std::uint64_t offset, MutableBytes target)> read;
  /// Only for a new file.
  std::function<void(std::uint64_t offset, Bytes bytes)> write;
};

/// One open file. While it lives, libhdf5 prints no errors.
class Session {
 public:
  /// Creates a file if `backing` can write.
  Session(Backing backing, Path path);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] hid_t file() const noexcept { return file_; }
  [[nodiscard]] const Backing& backing() const noexcept { return backing_; }
  /// Finishes a new file, whose objects must all be closed, and returns its size.
  std::uint64_t close();

  /// Returns the result of a call of libhdf5, and throws if that is a failure.
  template <class Result>
  Result check(Result result) {
    if (static_cast<std::int64_t>(result) < 0) throw_failure();
    return result;
  }
  Handle own(hid_t result) { return Handle(check(result)); }
  [[noreturn]] void throw_damaged(const std::string& fault) const;

  /// For a function that libhdf5 calls, which must not throw. check() throws its exception.
  herr_t calling_back(const std::function<void()>& work) noexcept;

 private:
  friend struct Driver;
  [[noreturn]] void throw_failure();

  struct Silence {
    Silence();
    ~Silence();
    H5E_auto2_t printer = nullptr;
    void* argument = nullptr;
  } silence_;
  Backing backing_;
  Path path_;
  haddr_t allocated_ = 0;
  std::exception_ptr failure_;
  Handle file_;
};

}  // namespace tfkeep::formats::hdf5
