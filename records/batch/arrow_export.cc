#include "records/batch/arrow_export.h"

#include <tfkeep/arrow.h>

#include <cerrno>
#include <deque>
#include <vector>

namespace tfkeep {
using namespace records;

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

struct Stream {
  std::function<std::optional<Batch>()> next;
  ParseSpec spec;
  std::string failure;

  /// No exception may cross the C interface.
  template <class Action>
  static int call(ArrowArrayStream* exported, Action action) {
    auto& stream = *static_cast<Stream*>(exported->private_data);
    try {
      action(stream);
      return 0;
    } catch (const std::exception& error) {
      stream.failure = error.what();
      return EIO;
    }
  }
};

int get_schema(ArrowArrayStream* exported, ArrowSchema* schema) {
  return Stream::call(exported, [&](const Stream& stream) {
    const auto no_rows = std::make_shared<Batch>();
    for (const FeatureSpec& feature : stream.spec)
      no_rows->columns.emplace_back(feature.name, feature.kind, feature.is_feature_list);
    ArrowOwner<ArrowArray> unused;
    export_batch(no_rows, stream.spec, *schema, unused);
  });
}

int get_next(ArrowArrayStream* exported, ArrowArray* array) {
  return Stream::call(exported, [&](const Stream& stream) {
    *array = {};
    std::optional<Batch> batch = stream.next();
    if (!batch) return;
    if (stream.spec.empty()) batch->columns.clear();
    ArrowOwner<ArrowSchema> unused;
    export_batch(std::make_shared<Batch>(std::move(*batch)), stream.spec, unused, *array);
  });
}

}  // namespace

void records::export_to_arrow(const std::shared_ptr<const Batch>& batch,
                              std::span<const ArrowForm> forms, ArrowSchema& schema,
                              ArrowArray& array) {
  const Node root{&schema, &array};
  root.start(batch, "+s", "", batch->rows, batch->columns.size());
  root.set_buffers(nullptr, {});
  for (std::size_t index = 0; index < batch->columns.size(); ++index) {
    export_column(batch, batch->columns[index], forms.empty() ? ArrowForm{} : forms[index],
                  root.child(index));
  }
}

void export_batch(const std::shared_ptr<const Batch>& batch, const ParseSpec& spec,
                  ArrowSchema& schema, ArrowArray& array) {
  if (!spec.empty() && spec.size() != batch->columns.size())
    throw Error(ErrorCode::InvalidArgument, "the batch was not parsed with this spec");
  std::vector<ArrowForm> forms;
  for (const FeatureSpec& feature : spec) {
    forms.push_back({feature.length == FeatureSpec::Length::Fixed && feature.shape.rank() == 0 &&
                         !feature.is_feature_list,
                     feature.is_text});
  }
  export_to_arrow(batch, forms, schema, array);
}

void export_batches(std::function<std::optional<Batch>()> next, ParseSpec spec,
                    ArrowArrayStream& stream) {
  stream = {.get_schema = get_schema,
            .get_next = get_next,
            .get_last_error =
                [](ArrowArrayStream* exported) {
                  return static_cast<Stream*>(exported->private_data)->failure.c_str();
                },
            .release =
                [](ArrowArrayStream* exported) {
                  delete static_cast<Stream*>(exported->private_data);
                  exported->release = nullptr;
                },
            .private_data = new Stream{std::move(next), std::move(spec)}};
}

}  // namespace tfkeep
