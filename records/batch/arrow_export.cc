#include "records/batch/arrow_export.h"

#include <deque>
#include <vector>

namespace tfkeep::records {
namespace {

/// What one exported struct points to. A consumer may move a child out and release it later, so
/// each has its own.
template <class Struct>
struct Storage {
  std::shared_ptr<const Batch> batch;
  std::vector<const void*> buffers;
  std::deque<ArrowOwner<Struct>> children;
  std::vector<Struct*> child_addresses;
  Array<std::int64_t> int64s;
  Array<float> floats;

  static Storage& attach(Struct& exported, const std::shared_ptr<const Batch>& batch,
                         std::size_t child_count) {
    auto* const storage = new Storage{batch};
    exported = {};
    exported.private_data = storage;
    exported.release = [](Struct* released) {
      delete static_cast<Storage*>(released->private_data);
      released->release = nullptr;
    };
    while (storage->children.size() < child_count)
      storage->child_addresses.push_back(&storage->children.emplace_back());
    exported.n_children = static_cast<std::int64_t>(child_count);
    exported.children = storage->child_addresses.data();
    return *storage;
  }
};

struct Node {
  ArrowSchema* schema;
  ArrowArray* array;

  [[nodiscard]] Node child(std::size_t index) const {
    return {schema->children[index], array->children[index]};
  }
  [[nodiscard]] Storage<ArrowArray>& storage() const {
    return *static_cast<Storage<ArrowArray>*>(array->private_data);
  }

  void start(const std::shared_ptr<const Batch>& batch, const char* format, const char* name,
             std::size_t length, std::size_t child_count) const {
    Storage<ArrowSchema>::attach(*schema, batch, child_count);
    Storage<ArrowArray>::attach(*array, batch, child_count);
    schema->format = format;
    schema->name = name;
    schema->flags = ARROW_FLAG_NULLABLE;
    array->length = static_cast<std::int64_t>(length);
  }
  /// Without `lists`, nothing is null.
  void set_buffers(const Lists* lists, std::vector<const void*> buffers) const {
    buffers.insert(buffers.begin(), lists != nullptr ? lists->validity.data() : nullptr);
    storage().buffers = std::move(buffers);
    array->null_count =
        lists != nullptr ? static_cast<std::int64_t>(lists->size() - lists->present_count()) : 0;
    array->n_buffers = std::ssize(storage().buffers);
    array->buffers = storage().buffers.data();
  }
};

/// With `rows`, one slot for each and `extra` more, as Arrow keeps scalars.
template <class Value>
const Value* spread(const Lists* rows, const Array<Value>& values, Array<Value>& out,
                    std::size_t extra = 0) {
  const std::size_t count = rows != nullptr ? rows->size() + extra : values.size();
  if (values.size() == count) return values.data();
  out.resize(count);
  for (std::size_t row = 0; row < count; ++row)
    out[row] = rows->start(row) < values.size() ? values[rows->start(row)] : Value{};
  return out.data();
}

void export_column(const std::shared_ptr<const Batch>& batch, const Column& column, ArrowForm form,
                   Node node) {
  const char* name = column.name.c_str();
  for (const Lists* lists : {&column.rows, &column.steps}) {
    if (form.is_scalar || (lists == &column.steps && !column.is_feature_list)) break;
    node.start(batch, "+L", std::exchange(name, "item"), lists->size(), 1);
    node.set_buffers(lists, {lists->offsets.data()});
    node = node.child(0);
  }
  // By FeatureKind: null, large text or binary, float32 and int64.
  const char* const formats[] = {"n", form.is_text ? "U" : "Z", "f", "l"};
  const Lists* const rows = form.is_scalar ? &column.rows : nullptr;
  node.start(batch, formats[static_cast<int>(column.kind)], name,
             rows != nullptr ? rows->size() : column.value_count(), 0);
  Storage<ArrowArray>& own = node.storage();
  if (column.kind == FeatureKind::Int64) {
    node.set_buffers(rows, {spread(rows, column.int64s, own.int64s)});
  } else if (column.kind == FeatureKind::Float) {
    node.set_buffers(rows, {spread(rows, column.floats, own.floats)});
  } else if (column.kind == FeatureKind::Bytes) {
    node.set_buffers(rows, {spread(rows, column.byte_offsets, own.int64s, 1),
                            column.byte_data.empty() ? "" : column.byte_data.data()});
  }
}

}  // namespace

void export_to_arrow(const std::shared_ptr<const Batch>& batch, std::span<const ArrowForm> forms,
                     ArrowSchema& schema, ArrowArray& array) {
  const Node root{&schema, &array};
  root.start(batch, "+s", "", batch->rows, batch->columns.size());
  root.set_buffers(nullptr, {});
  for (std::size_t index = 0; index < batch->columns.size(); ++index) {
    export_column(batch, batch->columns[index], forms.empty() ? ArrowForm{} : forms[index],
                  root.child(index));
  }
}

}  // namespace tfkeep::records
