#pragma once

// The keys of the objects that hold in JSON what plain JSON cannot.

#include <string_view>

namespace tfkeep::records {

/// One for each FeatureKind, in order: {"float_list": ["NaN"]}, {"int64_list": []}.
inline constexpr std::string_view list_tags[] = {"kindless", "bytes_list", "float_list",
                                                 "int64_list"};
/// {"feature_list": [[1], null]}, whose steps are lists, tagged lists or null.
inline constexpr std::string_view feature_list_tag = "feature_list";
/// {"base64": "AP8="}, for one value.
inline constexpr std::string_view base64_tag = "base64";

}  // namespace tfkeep::records
