#include "storage/bucket/listings.h"

#include "base/threads/look.h"
#include "storage/bucket/address.h"
#include "storage/bucket/read_cache.h"
#include "storage/bucket/requests.h"

namespace tfkeep::storage {

std::shared_ptr<Listings> Listings::current() {
  Look* const look = Look::current();
  return look != nullptr ? look->memory<Listings>() : std::make_shared<Listings>();
}

void Listings::outdate() {
  current()->is_outdated_ = true;
  Look::again();
}

bool Listings::Bucket::knows_tree(std::string_view prefix) const {
  for (std::size_t size = 0; size <= prefix.size(); ++size) {
    if (whole_trees.contains(prefix.substr(0, size))) return true;
  }
  return false;
}

bool Listings::Bucket::covers(std::string_view key) const {
  return knows_tree(key) || whole_levels.contains(key.substr(0, key.rfind('/') + 1));
}

bool Listings::Bucket::shows_folder(const std::string& prefix) const {
  const auto object = objects.lower_bound(prefix);
  const auto folder = folders.lower_bound(prefix);
  return (object != objects.end() && object->first.starts_with(prefix)) ||
         (folder != folders.end() && folder->starts_with(prefix));
}

bool Listings::Bucket::is_echo(const std::string& key, const ObjectInfo& info) const {
  for (std::size_t end = key.find_first_of("./"); end != key.npos;
       end = key.find_first_of("./", end + 1)) {
    const auto shorter = objects.find(key.substr(0, end));
    if (shorter != objects.end() && shorter->second.version == info.version) return true;
  }
  return false;
}

bool Listings::list(const ObjectName& prefix, Service::Depth depth, Pages pages) {
  Bucket& bucket = bucket_of(prefix);
  Page page;
  do {
    page = service_of(prefix).list(prefix, depth, page.next);
    // What was seen first stays, so that one look never gives two versions of an object.
    bucket.objects.insert(page.objects.begin(), page.objects.end());
    bucket.folders.insert(page.folders.begin(), page.folders.end());
  } while (!page.next.empty() && pages == Pages::All);
  if (!page.next.empty()) return false;
  (depth == Service::Depth::All ? bucket.whole_trees : bucket.whole_levels).insert(prefix.key);
  return true;
}

Listings::Bucket& Listings::learn_of(const ObjectName& name) {
  Bucket& bucket = bucket_of(name);
  if (bucket.covers(name.key) || bucket.asked_alone.contains(name.key)) return bucket;
  const auto try_to_list = [&](const ObjectName& prefix, Service::Depth depth) {
    try {
      return list(prefix, depth, Pages::First);
    } catch (const Denied&) {
      return false;
    }
  };
  // The name as a prefix gives a checkpoint's files, or all of a folder. Whoever then asks about
  // another name beside it will ask about more.
  const ObjectName parent = name.with_key(name.folder_prefix());
  if (++bucket.misses[parent.key] == 2 && try_to_list(parent, Service::Depth::OneLevel))
    return bucket;
  if (try_to_list(name, Service::Depth::All)) return bucket;

  // Very many keys start so, or a policy allows only some listings, or none.
  const ObjectName contents = contents_of(name);
  if (!bucket.shows_folder(contents.key)) try_to_list(contents, Service::Depth::All);
  try {
    if (!bucket.shows_folder(contents.key) && !bucket.objects.contains(name.key)) {
      if (is_web_scheme(name.scheme)) forget_content_of(name);
      std::optional<ObjectInfo> info = service_of(name).head(name);
      if (info && !(is_web_scheme(name.scheme) && bucket.is_echo(name.key, *info)))
        bucket.objects[name.key] = std::move(*info);
    }
  } catch (const Denied& denial) {
    bucket.denials.emplace(name.key, denial);
  }
  bucket.asked_alone.insert(name.key);
  return bucket;
}

std::optional<ObjectInfo> Listings::object(const ObjectName& name) {
  if (name.key.empty()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const Bucket& known = bucket_of(name);
  const Bucket& bucket = known.objects.contains(name.key) ? known : learn_of(name);
  const auto found = bucket.objects.find(name.key);
  return found != bucket.objects.end() ? std::optional(found->second) : std::nullopt;
}

void Listings::will_ask_about(std::vector<ObjectName> names) {
  const auto is_known = [&](const ObjectName& name) {
    const std::lock_guard lock(mutex_);
    const Bucket& bucket = bucket_of(name);
    return name.key.empty() || is_web_scheme(name.scheme) || bucket.objects.contains(name.key) ||
           bucket.covers(name.key) || bucket.asked_alone.contains(name.key);
  };
  std::erase_if(names, is_known);
  // Two in one folder have it listed, which may answer for all.
  if (names.size() > 1 && names[0].folder_prefix() == names[1].folder_prefix()) {
    object(names[0]);
    object(names[1]);
    std::erase_if(names, is_known);
  }
  side_by_side(names.size(), [&](std::size_t index) {
    const ObjectName& name = names[index];
    try {
      const std::optional<ObjectInfo> info = service_of(name).head(name);
      const std::lock_guard lock(mutex_);
      if (info) bucket_of(name).objects.emplace(name.key, *info);
    } catch (const Denied&) {  // NOLINT(bugprone-empty-catch): object() will find that out again.
    }
  });
}

void Listings::throw_if_denied(const ObjectName& name) {
  if (name.key.empty() && is_web_scheme(name.scheme)) {
    throw Error(ErrorCode::NotFound, Location{name.path()}, "a web folder cannot be listed",
                "name its files");
  }
  if (name.key.empty()) return;
  const std::lock_guard lock(mutex_);
  const Bucket& bucket = learn_of(name);
  if (const auto denial = bucket.denials.find(name.key); denial != bucket.denials.end())
    throw Denied(denial->second);
}

bool Listings::is_folder(const ObjectName& name) {
  if (is_web_scheme(name.scheme)) return false;
  const std::lock_guard lock(mutex_);
  const std::string prefix = contents_of(name).key;
  return name.key.empty() || bucket_of(name).shows_folder(prefix) ||
         learn_of(name).shows_folder(prefix);
}

Listings::Entries Listings::entries(const ObjectName& folder) {
  const ObjectName contents = contents_of(folder);
  const std::string& prefix = contents.key;
  const std::lock_guard lock(mutex_);
  const Bucket& bucket = bucket_of(folder);
  if (!bucket.covers(prefix)) list(contents, Service::Depth::OneLevel, Pages::All);
  Entries entries;
  for (auto next = bucket.objects.lower_bound(prefix);
       next != bucket.objects.end() && next->first.starts_with(prefix);) {
    const std::size_t slash = next->first.find('/', prefix.size());
    const std::string name = next->first.substr(prefix.size(), slash - prefix.size());
    if (slash == std::string::npos) {
      // An object that is named as the folder only marks it.
      if (!name.empty()) entries[name] = next->second;
      ++next;
    } else {
      entries.try_emplace(name);
      next = bucket.objects.lower_bound(prefix + name + static_cast<char>('/' + 1));
    }
  }
  for (auto next = bucket.folders.upper_bound(prefix);
       next != bucket.folders.end() && next->starts_with(prefix); ++next)
    entries.try_emplace(
        next->substr(prefix.size(), next->find('/', prefix.size()) - prefix.size()));
  return entries;
}

std::map<std::string, ObjectInfo> Listings::all_below(const ObjectName& folder) {
  const ObjectName contents = contents_of(folder);
  const std::lock_guard lock(mutex_);
  const Bucket& bucket = bucket_of(folder);
  if (!bucket.knows_tree(contents.key)) list(contents, Service::Depth::All, Pages::All);
  std::map<std::string, ObjectInfo> found;
  for (auto next = bucket.objects.lower_bound(contents.key);
       next != bucket.objects.end() && next->first.starts_with(contents.key); ++next)
    found.insert(found.end(), *next);
  return found;
}

}  // namespace tfkeep::storage
