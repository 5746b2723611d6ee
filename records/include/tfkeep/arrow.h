#pragma once

// Records to and from any Arrow library, through Arrow's C data interface. The caller's library
// defines the three structs.

#include <tfkeep/convert_records.h>
#include <tfkeep/parse_examples.h>

#include <functional>
#include <memory>
#include <optional>

struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

namespace tfkeep {

/// Fills in a struct array that points into `batch` and keeps it alive. `spec` is what the batch
/// was parsed with: a Fixed feature of rank 0 becomes a plain column, and any other a large_list.
void export_batch(const std::shared_ptr<const Batch>& batch, const ParseSpec& spec,
                  ArrowSchema& schema, ArrowArray& array);

/// Fills in a stream with a column for each entry of `spec`, of the batches that `next` gives.
void export_batches(std::function<std::optional<Batch>()> next, ParseSpec spec,
                    ArrowArrayStream& stream);

/// Converts the rows of a stream, which is read once, on any thread, and not released. Kinds follow
/// the columns' types, never their values, so that the parts of one table convert alike.
ConvertRecordsReport convert_records(ArrowArrayStream& table, const std::filesystem::path& output,
                                     const ConvertRecordsOptions& options = {});

}  // namespace tfkeep
