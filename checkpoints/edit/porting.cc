#include "checkpoints/edit/porting.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/require.h"
#include "base/text.h"
#include "checkpoints/catalog/framework_names.h"
#include "formats/arrays/strided.h"

namespace tfkeep::checkpoints {
namespace {

std::string type_of(const TensorInfo& tensor) {
  return fmt::format("{} {}", tensor.stored_dtype(), tensor.shape.to_string());
}

void require_value_fits(const TensorInfo& tensor, const TensorInfo& value, const Path& other) {
  const bool are_floats =
      dtype_kind(tensor.dtype) == DTypeKind::Float && dtype_kind(value.dtype) == DTypeKind::Float;
  if (tensor.shape == value.shape && (are_floats || tensor.dtype == value.dtype)) return;
  const bool may_be_transposed =
      tensor.shape != value.shape &&
      std::ranges::is_permutation(tensor.shape.sizes(), value.shape.sizes());
  throw Error(ErrorCode::InvalidArgument, Location{other},
              fmt::format("tensor {} is {} here, but must be {}", quote(value.name), type_of(value),
                          type_of(tensor)),
              may_be_transposed ? "convert this with --transpose first"
                                : "convert this with --exclude first, to leave it as it is");
}

std::vector<std::size_t> axes_of(const Edit::Transpose& rule) {
  if (rule.axes.empty()) return {1, 0};
  std::vector<std::size_t> all(rule.axes.size());
  std::iota(all.begin(), all.end(), 0);
  if (rule.axes.size() < 2 || !std::ranges::is_permutation(rule.axes, all)) {
    refuse(fmt::format("{} is no order of axes", fmt::join(rule.axes, ",")),
           "name each once, counting from 0, as in 3,2,0,1");
  }
  return rule.axes;
}

}  // namespace

ValueSetting::ValueSetting(const std::shared_ptr<const TensorSource>& other,
                           const TensorCatalog& catalog, EditItems& items)
    : other_(*other), is_used_(other->tensors().size()) {
  const bool has_layers =
      !catalog.source().origin().layer_names.empty() && !other->origin().layer_names.empty();
  for (EditItem& item : items) {
    const std::string& key = item.entry.tensor->name;
    if (key == object_graph_key) continue;
    const TensorInfo* value = other->find(key);
    if (value == nullptr) value = other->find(short_key(key));
    if (value == nullptr) value = other->find(readable_name_of(item.entry));
    if (value != nullptr && same_layers_tensor(other_.of(*value), catalog) != nullptr && has_layers)
      value = nullptr;  // It belongs to the layer of its name.
    if (const TensorInfo* const same = same_layers_tensor(item.entry, other_);
        same != nullptr && has_layers)
      value = same;
    if (value == nullptr) continue;
    item.tensor.other = other;
    item.tensor.from = value;
    if (value->dtype == item.tensor.info.dtype) item.tensor.info.bytes = value->bytes;
    is_used_[static_cast<std::size_t>(value - other->tensors().data())] = true;
  }
}

void ValueSetting::check(const EditItems& items, std::vector<std::string>& notes) const {
  const Path& path = other_.source().origin().path;
  std::size_t set = 0;
  std::vector<const TensorInfo*> unset;
  for (const EditItem& item : items) {
    if (!item.kept) continue;
    if (item.tensor.other) {
      require_value_fits(*item.entry.tensor, *item.tensor.from, path);
      ++set;
    } else if (item.entry.role == Role::Weight) {
      unset.push_back(item.entry.tensor);
    }
  }
  std::vector<const TensorInfo*> unused;
  for (std::size_t index = 0; index < is_used_.size(); ++index) {
    const TensorCatalog::Entry& entry = other_.entries()[index];
    if (!is_used_[index] && entry.role == Role::Weight) unused.push_back(entry.tensor);
  }
  require_no_missed_pair(unset, unused);
  if (set == 0) {
    throw Error(ErrorCode::NotFound, Location{path}, "none of these tensors has a name to be set",
                "convert this with --rename-regex first");
  }
  notes.push_back(fmt::format("took {} from {}", counted(set, "tensor"),
                              path.empty() ? "memory" : path.native()));
  if (!unset.empty()) {
    notes.push_back(fmt::format("kept {} that it lacks, such as {}",
                                counted(unset.size(), "weight"), quote(short_key(unset[0]->name))));
  }
  if (!unused.empty()) {
    notes.push_back(fmt::format("had no place for {} of its weights, such as {}",
                                with_separators(unused.size()), quote(short_key(unused[0]->name))));
  }
}

/// Either alone is a choice. Together they are what a mistake in a name leaves.
void ValueSetting::require_no_missed_pair(const std::vector<const TensorInfo*>& unset,
                                          const std::vector<const TensorInfo*>& unused) const {
  std::map<std::uint64_t, const TensorInfo*> by_size;
  for (const TensorInfo* tensor : unset) by_size.emplace(tensor->shape.element_count(), tensor);
  for (const TensorInfo* value : unused) {
    const auto twin = by_size.find(value->shape.element_count());
    if (twin == by_size.end()) continue;
    throw Error(
        ErrorCode::InvalidArgument, Location{other_.source().origin().path},
        fmt::format("tensor {} has no namesake to set, while {}, of its size, gets no value",
                    quote(short_key(value->name)), quote(short_key(twin->second->name))),
        "convert this first: with --rename-regex if they are one, or else with --exclude");
  }
}

void rename_by_regex(const Edit::Rename& rename, EditItems& items) {
  const RE2 expression(rename.from, RE2::Quiet);
  std::string fault = expression.error();
  if (!expression.ok() || !expression.CheckRewriteString(rename.to, &fault)) {
    refuse(fmt::format("cannot rename {} to {}: {}", quote(rename.from), quote(rename.to), fault),
           "write a regular expression, and \\1 for what its first group matches");
  }
  std::string example;
  bool any = false;
  for (EditItem& item : items) {
    if (!item.kept) continue;
    std::string& name = item.tensor.info.name;
    if (example.empty()) example = name;
    // ".*" would match a second time, at the end.
    const bool is_whole =
        RE2::FullMatch(name, expression) && RE2::FullMatch(re2::StringPiece(), expression);
    any |= is_whole ? RE2::Replace(&name, expression, rename.to)
                    : RE2::GlobalReplace(&name, expression, rename.to) != 0;
    if (name.empty()) refuse(quote(item.entry.tensor->name) + " needs a new name");
  }
  if (any) return;
  throw Error(ErrorCode::NotFound, "no name matches " + quote(rename.from),
              "after the earlier renames, they are such as " + quote(example));
}

std::size_t transpose_items(const std::vector<Edit::Transpose>& rules, const TensorCatalog& catalog,
                            EditItems& items) {
  std::vector<const EditItem*> matched;
  const Edit::Transpose* idle = nullptr;
  for (const Edit::Transpose& rule : rules) {
    const std::vector<std::size_t> axes = axes_of(rule);
    bool any = false;
    for (EditItem* const item : items_matching(rule.pattern, catalog, items)) {
      const TensorInfo& tensor = *item->entry.tensor;
      if (tensor.shape.rank() >= 2) matched.push_back(item);
      if (tensor.shape.rank() != axes.size()) continue;
      if (dtype_size(tensor.dtype) == 0 || item->entry.is_quantized) {
        refuse(fmt::format("cannot transpose tensor {}: it is {}", quote(tensor.name),
                           item->entry.is_quantized ? "quantized" : tensor.stored_dtype()));
      }
      if (!item->tensor.axes.empty() && item->tensor.axes != axes)
        refuse("two patterns transpose tensor " + quote(tensor.name) + " in different ways");
      item->tensor.axes = axes;
      item->tensor.info.shape = formats::transposed(tensor.shape, axes);
      any = true;
    }
    if (!any) idle = &rule;
  }
  for (const EditItem* const item : matched) {
    if (!item->tensor.axes.empty()) continue;
    refuse(fmt::format("tensor {} is {}, and no pattern that matches it orders so many axes",
                       quote(item->entry.tensor->name), type_of(*item->entry.tensor)),
           "add one, such as PATTERN=3,2,0,1 from Keras's convolution to PyTorch's");
  }
  if (idle != nullptr) {
    throw Error(ErrorCode::NotFound, fmt::format("no tensor with {} axes matches {}",
                                                 axes_of(*idle).size(), quote(idle->pattern)));
  }
  return static_cast<std::size_t>(
      std::ranges::count_if(items, [](const EditItem& item) { return !item.tensor.axes.empty(); }));
}

}  // namespace tfkeep::checkpoints
