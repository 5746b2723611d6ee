#pragma once

#include <tfkeep/batch.h>

#include "formats/text/json/json_writer.h"

namespace tfkeep::records {

/// How a feature is written, so that reading the JSON gives the same feature again.
enum class JsonForm {
  Scalar,  ///< Its one value; for a feature that never has another number of them.
  List,
  Tagged,  ///< With its kind; for a feature whose kind varies between records.
};

/// Writes a row that is present. Whatever `form` says, a list that plain JSON cannot hold is
/// tagged.
void write_feature_json(formats::JsonWriter& json, const Column& column, std::size_t row,
                        JsonForm form);

}  // namespace tfkeep::records
