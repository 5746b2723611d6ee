#include "formats/metadata_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tfkeep {

std::optional<Metadata> parse_metadata(std::string_view json) {
  try {
    return nlohmann::json::parse(json).get<Metadata>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

void write_metadata(JsonWriter& json, const Metadata& metadata) {
  json.begin_object();
  for (const auto& [key, value] : metadata) json.field(key, value);
  json.end_object();
}

void require_text_name(const TensorInfo& tensor, const std::filesystem::path& path) {
  if (tensor.name != metadata_key && is_utf8(tensor.name) &&
      tensor.name.find('\0') == std::string::npos)
    return;
  throw Error(ErrorCode::Unsupported, Location{path},
              "this format cannot hold a tensor named " + quote(tensor.name),
              "give it another name (--rename), or write a bundle");
}

}  // namespace tfkeep
