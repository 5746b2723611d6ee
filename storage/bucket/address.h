#pragma once

// From a URL to an object's name and its service.

#include <string_view>

#include "storage/bucket/service.h"

namespace tfkeep::storage {

[[nodiscard]] bool is_bucket_scheme(std::string_view scheme);
[[nodiscard]] bool is_web_scheme(std::string_view scheme);

/// The key has no slash at either end, and is empty for the bucket itself.
ObjectName object_name_of(const Path& url);
/// `name` as a folder: the prefix of all that lies in it.
ObjectName contents_of(const ObjectName& name);

/// Loads the module on first use.
Service& service_of(const ObjectName& name);
/// Serves "SCHEME://…" from `service`, which must never be destroyed. Call it before threads start.
void add_service(const std::string& scheme, Service& service);

Error missing_object(const Path& url);
/// For a writer whose condition has failed.
Error overtaken(const Path& url);

/// Runs `requests` for objects of tfkeep's own, and has their errors name the user's `file`.
template <class Requests>
auto naming_the_file(const Path& file, const Requests& requests) {
  try {
    return requests();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) throw;
    throw error.at({file});
  }
}

/// Hexadecimal digits that no other call gives.
std::string random_id();
inline constexpr std::size_t random_id_size = 24;

}  // namespace tfkeep::storage
