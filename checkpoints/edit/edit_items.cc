#include "checkpoints/edit/edit_items.h"

#include "checkpoints/catalog/name_pattern.h"

namespace tfkeep::checkpoints {

std::string readable_name_of(const TensorCatalog::Entry& entry) {
  const std::string& key = entry.tensor->name;
  const std::string_view best = entry.best_name();
  return best == short_key(key) ? path_of_key(key) : std::string(best);
}

std::vector<EditItem*> items_matching(const std::string& pattern, const TensorCatalog& catalog,
                                      EditItems& items) {
  std::vector<EditItem*> found;
  try {
    for (const TensorInfo* tensor : catalog.select({.include = {pattern}}))
      found.push_back(&items[static_cast<std::size_t>(tensor - catalog.source().tensors().data())]);
  } catch (const Error&) {
    const NamePattern matcher(pattern);
    for (EditItem& item : items) {
      if (matcher.matches(item.tensor.info.name)) found.push_back(&item);
    }
    if (found.empty()) throw;
  }
  std::erase_if(found, [](const EditItem* item) { return !item->kept; });
  return found;
}

}  // namespace tfkeep::checkpoints
