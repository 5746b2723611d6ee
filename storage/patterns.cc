#include "storage/patterns.h"

#include <fnmatch.h>

#include "storage/bucket/address.h"
#include "storage/store.h"

namespace tfkeep::storage {
namespace {

void add_matches(const Path& place, Path::iterator part, Path::iterator end,
                 std::vector<Path>& matches) {
  Path path = place;
  for (; part != end && part->native().find_first_of("*?[") == std::string::npos; ++part)
    path /= *part;
  if (part == end) {
    if (status_of(path).kind != FileKind::Missing) matches.push_back(path);
    return;
  }
  if (!is_folder(path)) return;
  const bool is_last = std::next(part) == end;
  if (!is_last) store_of(path).will_walk(path);
  await_commits(path, is_last ? part->native() : "");
  for (const std::string& name : names_by_number(path)) {
    if (name == *part || fnmatch(part->c_str(), name.c_str(), FNM_PERIOD) == 0)
      add_matches(path / name, std::next(part), end, matches);
  }
}

}  // namespace

std::vector<Path> expand_url(const Path& pattern) {
  if (!is_url(pattern) || is_web_scheme(scheme_of(pattern))) return {pattern};
  const ObjectName name = object_name_of(pattern);
  if (name.key.find('*') == std::string::npos || status_of(pattern).kind != FileKind::Missing)
    return {pattern};
  const Path key = name.key;
  std::vector<Path> matches;
  add_matches(name.with_key("").path(), key.begin(), key.end(), matches);
  if (!pattern.has_filename())
    std::erase_if(matches, [](const Path& each) { return !is_folder(each); });
  return matches.empty() ? std::vector{pattern} : matches;
}

}  // namespace tfkeep::storage
