#include "events/file_names.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <optional>
#include <ranges>

#include "base/clock.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "formats/record/crc32c.h"
#include "storage/store.h"

namespace tfkeep::events {
namespace {

constexpr std::string_view usual_start = "events.out.tfevents.";

/// A name in the same second if possible: one dated ahead would sort after another writer's next.
std::optional<std::string> name_after(std::string_view other, std::string_view own) {
  if (!other.starts_with(usual_start)) return std::nullopt;
  std::int64_t seconds = 0;
  const std::string_view rest(
      std::from_chars(other.begin() + usual_start.size(), other.end(), seconds).ptr, other.end());
  if (seconds >= 9'999'999'999) return std::nullopt;  // The last with ten digits.
  // "~" sorts after any host's name, and the number after it counts the names within a second.
  std::uint32_t place = 0;
  if (rest.starts_with(".~")) std::from_chars(rest.begin() + 2, rest.end(), place);
  for (std::string name : {event_file_name(seconds, fmt::format("~{:06}.{}", place + 1, own)),
                           event_file_name(seconds + 1, own)}) {
    if (name > other) return name;
  }
  return std::nullopt;
}

}  // namespace

std::string event_file_name(std::int64_t seconds, std::string_view rest) {
  return fmt::format("{}{:010}.{}", usual_start, seconds, rest);
}

std::string next_event_file_name(const Path& folder, std::string_view suffix) {
  static std::atomic<std::uint64_t> files_named{0};
  const NewLook look;
  const std::string own = fmt::format("{}.{}.{}{}", host_name(), getpid(), files_named++, suffix);
  std::string name = event_file_name(static_cast<std::int64_t>(unix_seconds_now()), own);
  if (!storage::is_folder(folder)) return name;
  // TensorBoard reads files by name, even after a restart within a second or a clock's jump.
  for (const std::string& other : storage::names_in(folder) | std::views::reverse) {
    if (other < name) break;
    if (const auto later = name_after(other, own)) return *later;
  }
  return name;
}

Path folder_of_run(Path log_folder, std::string_view run) {
  for (const Path& part : Path(run).relative_path()) {
    if (part.empty() || part == ".") continue;
    const bool is_unsafe = part == ".." || part.native().find('\0') != std::string::npos;
    log_folder /= is_unsafe ? escaped_file_name(part.native()) : part.native();
  }
  return log_folder;
}

std::string curve_run_start(std::string tag) {
  std::ranges::replace(tag, '/', '_');
  return tag + '_';
}

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return escaped_file_name(name);
}

std::string escaped_file_name(std::string_view text) {
  constexpr std::size_t longest = 200;  // Leaves room for a step and a suffix.
  if (text.empty()) return "%";
  std::string name;
  for (std::string_view rest = text; !rest.empty();) {
    if (name.size() > longest)
      return fmt::format("{}%~{:08x}", name, formats::crc32c(bytes_of(text)));
    const std::size_t size = utf8_character_size(rest);
    const auto byte = static_cast<unsigned char>(rest[0]);
    const bool plain = size > 0 && byte >= ' ' && byte != 0x7f && !(byte == '.' && name.empty()) &&
                       std::string_view("/\\%\"").find(rest[0]) == std::string_view::npos;
    name += plain ? std::string(rest.substr(0, size)) : fmt::format("%{:02X}", byte);
    rest.remove_prefix(plain ? size : 1);
  }
  return name;
}

}  // namespace tfkeep::events
