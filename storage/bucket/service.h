#pragma once

// What the bucket store asks of S3, Cloud Storage or a web server. The services lie in a module,
// storage/services/, which shares nothing with the program but this header.

#include <tfkeep/error.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/paths.h"

namespace tfkeep::storage {

/// Starts the names of unfinished objects, which no listing of the store shows.
inline constexpr std::string_view partial_object_prefix = ".tfkeep-partial-";

struct ObjectName {
  std::string scheme;
  std::string bucket;  ///< Of a web server, its host and port.
  std::string key;
  /// What hide_secrets() took out of a web address. No message may show these.
  std::string login;
  std::string query;

  [[nodiscard]] Path path() const { return scheme + "://" + bucket + '/' + key; }
  [[nodiscard]] ObjectName with_key(std::string other) const {
    return {scheme, bucket, std::move(other), login, query};
  }
  /// The key up to its last slash.
  [[nodiscard]] std::string folder_prefix() const { return key.substr(0, key.rfind('/') + 1); }
};

/// Stored with an object.
struct Labels {
  std::string write_id;  ///< Tells this write from any other, also of the same bytes.
  std::string mark;      ///< For Store::has_mark(). Only letters and digits.
};

struct ObjectInfo {
  std::uint64_t size = 0;
  double modified = 0;  ///< Unix seconds.
  std::string version;  ///< Never empty.
  Labels labels;        ///< Only from head().
};

/// One page of a listing, in byte order.
struct Page {
  std::vector<std::pair<std::string, ObjectInfo>> objects;
  std::vector<std::string> folders;  ///< Each ends in a slash.
  std::string next;                  ///< Empty on the last page.
};

/// A refusal of one request, where others may be allowed: the credentials themselves are sound.
class Denied : public Error {
 public:
  explicit Denied(const Error& error) : Error(error) {}
};

inline Error read_only(const Path& address) {
  return {ErrorCode::Unsupported, Location{address}, "a web address can only be read",
          "write to a local path, to s3:// or to gs://"};
}

/// What a write demands of the object that it replaces: nothing, that version, or if the text is
/// empty, that there is none.
using Condition = std::optional<std::string>;
/// The version that a write made; nullopt if its condition failed. That may be the write's own
/// doing, where a reply was lost and the request repeated.
using Written = std::optional<std::string>;

/// Each call retries by itself, and then throws Error. Any thread may make one.
class Service {
 public:
  virtual ~Service() = default;

  /// How long a silent server, or a silent writer, is waited for.
  [[nodiscard]] virtual std::chrono::duration<double> patience() const = 0;

  enum class Depth { OneLevel, All };
  /// The keys that start with `prefix`'s. `token` is the last page's `next`.
  virtual Page list(const ObjectName& prefix, Depth depth, const std::string& token) = 0;
  virtual std::optional<ObjectInfo> head(const ObjectName& name) = 0;
  /// Fills `target`. False if the object is gone, too short, or not of a `version` that is given.
  virtual bool get(const ObjectName& name, const std::string& version, std::uint64_t offset,
                   MutableBytes target) = 0;

  virtual Written put(const ObjectName& name, Bytes content, const Labels& labels,
                      const Condition& condition) = 0;
  /// Within the service. `from` is not empty.
  virtual Written copy(const ObjectName& from, const ObjectInfo& info, const ObjectName& name,
                       const Labels& labels, const Condition& condition) = 0;
  /// Leaves an object that is not of a `version` that is given. One that is missing is no error.
  virtual void remove(const ObjectName& name, const std::string& version) = 0;

  /// An upload in parts, which stays unseen until it is completed. Returns its id.
  virtual std::string begin_upload(const ObjectName& name, const Labels& labels) = 0;
  /// Parts count from 1. Returns a receipt for complete_upload().
  virtual std::string put_part(const ObjectName& name, const std::string& upload,
                               std::size_t number, Bytes content) = 0;
  virtual Written complete_upload(const ObjectName& name, const std::string& upload,
                                  const std::vector<std::string>& receipts, const Labels& labels,
                                  const Condition& condition) = 0;
  /// Whether a completed upload still has parts to remove.
  [[nodiscard]] virtual bool keeps_parts() const { return false; }
  /// Removes the parts that are left.
  virtual void end_upload(const ObjectName& name, const std::string& upload) = 0;
};

/// What the program lends to the module.
struct ServiceHost {
  /// Throws if the calling thread's request should end now.
  void (*throw_if_stopped)();
  void (*side_by_side)(std::size_t count, const std::function<void(std::size_t)>& request);
  /// Runs requests that only tidy up: also after an interrupt, not for long, and without failing.
  bool (*tidy)(const std::function<void()>& requests);
  void (*count_sent)(std::int64_t bytes);
};

}  // namespace tfkeep::storage

/// The module's entry: the calling process's service for "s3", "gs", "http" or "https".
extern "C" [[gnu::visibility("default")]] tfkeep::storage::Service* tfkeep_bucket_service(
    const char* scheme, const tfkeep::storage::ServiceHost* host);
