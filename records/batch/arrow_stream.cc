#include <tfkeep/arrow.h>

#include <cerrno>

#include "records/batch/arrow_export.h"

namespace tfkeep {
using namespace records;

namespace {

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
