#include <tfkeep/checkpoint_edit.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/require.h"
#include "base/suggest.h"
#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/catalog/moving_averages.h"
#include "checkpoints/catalog/standard_names.h"
#include "checkpoints/edit/graph_edits.h"
#include "checkpoints/edit/porting.h"
#include "formats/resolver/model_folder.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

/// `name` with the scope `from` replaced, if it is or starts with that.
std::optional<std::string> renamed(const std::string& name, const Edit::Rename& rename) {
  const auto separates = [](char letter) { return letter == '/' || letter == '.'; };
  const std::string& from = rename.from;
  if (!name.starts_with(from)) return std::nullopt;
  if (from.empty() || separates(from.back()) || name == from)
    return rename.to + name.substr(from.size());
  if (!separates(name[from.size()])) return std::nullopt;
  return rename.to + name.substr(from.size() + (rename.to.empty() ? 1 : 0));
}

class Editor {
 public:
  explicit Editor(const TensorSource& source)
      : source_(source), catalog_(source), graph_(catalog_.graph()), origin_(source.origin()) {
    for (const TensorCatalog::Entry& entry : catalog_.entries()) {
      items_.push_back({entry, DerivedTensor::copy_of(*entry.tensor)});
    }
  }

  void set_from(const std::shared_ptr<const TensorSource>& other) {
    setting_.emplace(other, catalog_, items_);
  }

  void use_moving_averages(std::string_view ema_name) {
    const auto averages = moving_averages(source_, catalog_, ema_name);
    if (averages.empty() && (origin_.format == "Keras" || origin_.format == "HDF5")) {
      refuse(
          "a Keras file does not say which weight a moving average belongs to",
          "load it in Keras, call optimizer.finalize_variable_values(model.trainable_variables), "
          "and save it again");
    }
    if (averages.empty()) {
      throw Error(
          ErrorCode::NotFound, "this checkpoint holds no moving averages",
          "they are saved by Keras's use_ema=True and by tf.train.ExponentialMovingAverage; if "
          "that was given a name, pass it as --ema-name");
    }
    for (const auto& [weight, average] : averages) {
      Item& item = item_of(*weight);
      item.tensor.from = item_of(*average).tensor.from;
      item.tensor.other = item_of(*average).tensor.other;
      item.has_average = true;
      item_of(*average).is_used_average = true;
    }
    notes_.push_back(
        fmt::format("took {} from moving averages", counted(averages.size(), "weight")));
  }

  void strip_optimizer() {
    bool any = false;
    for (Item& item : items_) {
      item.kept = item.entry.role != Role::Optimizer && !item.is_used_average;
      any = any || !item.kept;
    }
    origin_.is_stripped_of_optimizer = true;
    const bool may_lie_beside = !formats::written_weights_name(origin_.path).empty();
    if (!any && !may_lie_beside) notes_.emplace_back("found no optimizer state to strip");
    if (graph_ && any) cut_optimizers(*graph_);
    graph_changed_ = any;
  }

  void filter(const NameFilter& filter) {
    const auto as_set = [&](const NameFilter& part) {
      const auto tensors = catalog_.select(part);
      return std::set(tensors.begin(), tensors.end());
    };
    const auto included = as_set({.include = filter.include});
    const auto not_excluded = as_set({.exclude = filter.exclude});
    for (Item& item : items_) {
      const TensorInfo* tensor = item.entry.tensor;
      // An object-based checkpoint needs these two, whatever is included.
      const bool structural =
          graph_ && (tensor->name == object_graph_key || short_key(tensor->name) == "save_counter");
      item.kept =
          item.kept && (structural || included.contains(tensor)) && not_excluded.contains(tensor);
    }
  }

  /// What may be a slot or a weight's only average must not be passed over.
  void require_known_roles(const Edit& edit) {
    for (const Item& item : items_) {
      const TensorInfo* weight = item.entry.named_after;
      if (weight == nullptr || item.is_used_average) continue;
      const bool lacks_average = edit.use_ema && !item_of(*weight).has_average;
      if (item.kept && (edit.strip_optimizer || lacks_average))
        require_known_role(item.entry, edit.filter);
    }
  }

  /// Makes the graph name exactly the tensors that are kept.
  void prune_graph() {
    if (graph_ && !item_of(source_.info(object_graph_key)).kept) graph_.reset();
    if (!graph_ || std::ranges::all_of(items_, &Item::kept)) return;
    std::vector<bool> removed(graph_->nodes.size());
    for (std::size_t id = 0; id < removed.size(); ++id) {
      ObjectGraph::Node& node = graph_->nodes[id];
      const auto lost =
          std::erase_if(node.attributes, [&](const ObjectGraph::Attribute& attribute) {
            return std::ranges::any_of(
                tensors_of(source_, attribute),
                [&](const TensorInfo* tensor) { return !item_of(*tensor).kept; });
          });
      removed[id] = lost > 0 && id != 0 && node.attributes.empty() && node.children.empty();
    }
    // The slots of a weight go with it.
    for (const ObjectGraph::Node& node : graph_->nodes) {
      const auto weights = node.child(trained_weights_edge);
      if (!weights) continue;
      std::set<std::string_view> gone;
      for (const ObjectGraph::Edge& item : graph_->nodes[*weights].children) {
        if (removed[item.node]) gone.insert(item.name);
      }
      for (const ObjectGraph::Edge& slot : listed_slots(*graph_, node))
        removed[slot.node] = removed[slot.node] || gone.contains(slot.name);
    }
    remove_nodes(*graph_, removed);
    for (Item& item : items_) {
      if (item.entry.role == Role::Optimizer && item.entry.node &&
          graph_->nodes[*item.entry.node].attributes.empty())
        item.kept = false;
    }
    graph_changed_ = true;
  }

  void check_set_values() {
    if (setting_) setting_->check(items_, notes_);
  }

  void cast(const Edit& edit) {
    const auto require_float = [](DType dtype) {
      if (dtype_kind(dtype) == DTypeKind::Float) return dtype;
      refuse(fmt::format("cannot cast weights to {}", dtype_name(dtype)),
             "choose a float dtype, such as float16 or bfloat16");
    };
    std::map<DType, std::size_t> counts;
    if (edit.cast) counts[require_float(*edit.cast)];
    std::map<const Item*, DType> chosen;
    for (const auto& [pattern, dtype] : edit.casts) {
      require_float(dtype);
      if (!edit.cast) counts[dtype];
      for (const Item* item : items_matching(pattern, catalog_, items_)) chosen[item] = dtype;
    }
    std::set<std::optional<std::size_t>> slots;
    for (std::size_t id = 0; graph_ && id < graph_->nodes.size(); ++id) {
      for (const ObjectGraph::Edge& slot : listed_slots(*graph_, graph_->nodes[id]))
        slots.insert(slot.node);
    }
    for (Item& item : items_) {
      const TensorInfo& tensor = *item.entry.tensor;
      const DType dtype = chosen.contains(&item) ? chosen[&item] : edit.cast.value_or(tensor.dtype);
      // In 16 bits, an Adam beta of 0.999 would become 1.
      const bool is_setting = item.entry.role == Role::Optimizer && tensor.shape.rank() == 0 &&
                              !slots.contains(item.entry.node) &&
                              item.entry.named_after == nullptr &&
                              tensor.name.find(slot_marker) == std::string::npos;
      if (!item.kept || dtype_kind(tensor.dtype) != DTypeKind::Float || tensor.dtype == dtype ||
          item.entry.role == Role::Bookkeeping || is_setting)
        continue;
      if (item.entry.is_quantized && dtype_size(tensor.dtype) == 1) {
        refuse(fmt::format("cannot cast tensor {}: it is quantized, and would lose its scale",
                           quote(tensor.name)),
               "dequantize the model with the library that quantized it");
      }
      if (item.entry.is_quantized) continue;
      item.tensor.cast_to(dtype);
      ++counts[dtype];
    }
    const bool is_tensorflows = origin_.format == "bundle" || origin_.format == "V1";
    for (const auto& [dtype, count] : counts) {
      notes_.push_back(fmt::format(
          "cast {} to {}{}", counted(count, "tensor"), dtype_name(dtype),
          is_tensorflows ? "; TensorFlow restores them only into variables of that dtype" : ""));
    }
  }

  void transpose(const std::vector<Edit::Transpose>& rules) {
    notes_.push_back("transposed " + counted(transpose_items(rules, catalog_, items_), "tensor"));
  }

  void use_readable_names() {
    for (Item& item : items_) {
      if (item.entry.tensor->name == object_graph_key) item.kept = false;
      item.tensor.info.name = readable_name_of(item.entry);
    }
    graph_.reset();
  }

  void rename(const Edit::Rename& rename) {
    if (graph_) {
      move_object(*graph_, rename);
      for (Item& item : items_) item.tensor.info.name = moved_key(item.tensor.info.name, rename);
      graph_changed_ = true;
      return;
    }
    std::vector<std::string_view> others;
    bool any = false;
    for (Item& item : items_) {
      if (!item.kept) continue;
      std::string& name = item.tensor.info.name;
      const auto result = renamed(name, rename);
      if (result && result->empty()) refuse(quote(name) + " needs a new name");
      name = result.value_or(name);
      others.emplace_back(name);
      any = any || result;
    }
    if (!any)
      throw Error(ErrorCode::NotFound, "no name is or starts with " + quote(rename.from),
                  did_you_mean(rename.from, others));
  }

  void rename_matches(const Edit::Rename& rename) {
    if (graph_) {
      refuse("the object graph cannot follow a regular expression",
             "drop it with --readable-names, or move objects with --rename");
    }
    rename_by_regex(rename, items_);
  }

  EditedCheckpoint finish(const std::shared_ptr<const TensorSource>& source) {
    if (graph_ && graph_changed_) {
      item_of(source_.info(object_graph_key)).tensor = DerivedTensor::of_constant(
          std::string(object_graph_key), Tensor::scalar(graph_->serialize()));
    }
    std::vector<DerivedTensor> kept;
    for (const Item& item : items_) {
      if (item.kept) kept.push_back(item.tensor);
    }
    EditedCheckpoint edited{
        .tensors = derive_with_origin(source, std::move(kept), std::move(origin_)),
        .notes = std::move(notes_)};
    for (const Item& item : items_) {
      edited.fates.push_back({item.entry.tensor, item.entry.role,
                              item.kept ? edited.tensors->find(item.tensor.info.name) : nullptr,
                              item.has_average, item.tensor.other != nullptr,
                              !item.tensor.axes.empty()});
    }
    return edited;
  }

 private:
  using Item = EditItem;

  Item& item_of(const TensorInfo& tensor) {
    return items_[static_cast<std::size_t>(&tensor - source_.tensors().data())];
  }

  const TensorSource& source_;
  TensorCatalog catalog_;
  std::optional<ObjectGraph> graph_;
  bool graph_changed_ = false;
  TensorSource::Origin origin_;
  EditItems items_;
  std::optional<ValueSetting> setting_;
  std::vector<std::string> notes_;
};

}  // namespace

EditedCheckpoint edit_checkpoint(const std::shared_ptr<const TensorSource>& source,
                                 const Edit& edit) {
  try {
    Editor editor(*source);
    if (edit.set_from) editor.set_from(edit.set_from);
    if (edit.use_ema) editor.use_moving_averages(edit.ema_name);
    if (edit.strip_optimizer) editor.strip_optimizer();
    if (!edit.filter.include.empty() || !edit.filter.exclude.empty()) editor.filter(edit.filter);
    editor.require_known_roles(edit);
    editor.prune_graph();
    editor.check_set_values();
    if (edit.readable_names) editor.use_readable_names();
    for (const Edit::Rename& rename : edit.renames) editor.rename(rename);
    for (const Edit::Rename& rename : edit.regex_renames) editor.rename_matches(rename);
    if (edit.cast || !edit.casts.empty()) editor.cast(edit);
    if (!edit.transposes.empty()) editor.transpose(edit.transposes);
    return editor.finish(source);
  } catch (const Error& error) {
    if (!error.path().empty()) throw;
    throw error.at(Location{source->origin().path});
  }
}

}  // namespace tfkeep
