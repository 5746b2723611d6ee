#include "tests/support/memory_service.h"

#include "base/clock.h"
#include "storage/bucket/address.h"

namespace tfkeep::test {

using storage::ObjectInfo;

MemoryService& MemoryService::get() {
  static MemoryService* const service = [] {
    auto* const made = new MemoryService;
    storage::add_service("mem", *made);
    return made;
  }();
  return *service;
}

storage::Page MemoryService::list(const ObjectName& prefix, Depth depth, const std::string& token) {
  constexpr std::size_t page_size = 7;  // So that every test turns pages.
  const std::lock_guard lock(one_request_);
  storage::Page page;
  for (auto next = objects.lower_bound(std::max(prefix.key, token));
       next != objects.end() && next->first.starts_with(prefix.key);) {
    if (page.objects.size() + page.folders.size() == page_size) {
      page.next = next->first;
      break;
    }
    const std::size_t slash = next->first.find('/', prefix.key.size());
    if (depth == Depth::OneLevel && slash != std::string::npos) {
      page.folders.push_back(next->first.substr(0, slash + 1));
      next = objects.lower_bound(next->first.substr(0, slash) + '0');
    } else {
      page.objects.emplace_back(next->first, next->second.info).second.labels = {};
      ++next;
    }
  }
  return page;
}

std::optional<ObjectInfo> MemoryService::head(const ObjectName& name) {
  const std::lock_guard lock(one_request_);
  return objects.contains(name.key) ? std::optional(objects[name.key].info) : std::nullopt;
}

bool MemoryService::get(const ObjectName& name, const std::string& version, std::uint64_t offset,
                        MutableBytes target) {
  const std::lock_guard lock(one_request_);
  const std::optional<ObjectInfo> info = head(name);
  if (!info || offset + target.size() > info->size ||
      (!version.empty() && version != info->version))
    return false;
  objects[name.key].bytes.copy(reinterpret_cast<char*>(target.data()), target.size(), offset);
  return true;
}

storage::Written MemoryService::put(const ObjectName& name, Bytes content, const Labels& labels,
                                    const Condition& condition) {
  const std::lock_guard lock(one_request_);
  if (condition && *condition != head(name).value_or(ObjectInfo{}).version) return std::nullopt;
  const ObjectInfo info{content.size(), unix_seconds_now(), std::to_string(++writes_), labels};
  objects[name.key] = {std::string(text_of(content)), info};
  return info.version;
}

storage::Written MemoryService::copy(const ObjectName& from, const ObjectInfo& /*info*/,
                                     const ObjectName& name, const Labels& labels,
                                     const Condition& condition) {
  const std::lock_guard lock(one_request_);
  return put(name, bytes_of(objects.at(from.key).bytes), labels, condition);
}

void MemoryService::remove(const ObjectName& name, const std::string& version) {
  const std::lock_guard lock(one_request_);
  if (version.empty() || version == head(name).value_or(ObjectInfo{}).version)
    objects.erase(name.key);
}

std::string MemoryService::begin_upload(const ObjectName& name, const Labels& labels) {
  const std::lock_guard lock(one_request_);
  return uploads.try_emplace(labels.write_id + name.key).first->first;
}

std::string MemoryService::put_part(const ObjectName& /*name*/, const std::string& upload,
                                    std::size_t number, Bytes content) {
  const std::lock_guard lock(one_request_);
  uploads.at(upload)[number] = text_of(content);
  return std::to_string(number);
}

storage::Written MemoryService::complete_upload(const ObjectName& name, const std::string& upload,
                                                const std::vector<std::string>& receipts,
                                                const Labels& labels, const Condition& condition) {
  const std::lock_guard lock(one_request_);
  std::string content;
  // As in S3, an upload can have only the name that it began with.
  for (const std::string& receipt : receipts)
    content += uploads.at(labels.write_id + name.key).at(std::stoul(receipt));
  Written written = put(name, bytes_of(content), labels, condition);
  if (written) uploads.erase(upload);
  return written;
}

void MemoryService::end_upload(const ObjectName& /*name*/, const std::string& upload) {
  const std::lock_guard lock(one_request_);
  uploads.erase(upload);
}

}  // namespace tfkeep::test
