#include "formats/arrays/metadata_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/arrays/safetensors.h"

namespace tfkeep::formats {

bool nests_too_deeply(std::string_view json) {
  std::int64_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char character = json[at];
    if (character == '\\') ++at;
    if (character == '"') in_string = !in_string;
    if (in_string) continue;
    if (character == ']' || character == '}') --depth;
    if ((character == '[' || character == '{') && ++depth > deepest_json_document) return true;
  }
  return false;
}

std::optional<Metadata> parse_metadata(std::string_view json) {
  if (nests_too_deeply(json)) return std::nullopt;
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

std::string metadata_text(const Metadata& metadata) {
  std::string text;
  JsonWriter json(text);
  write_metadata(json, metadata);
  return text;
}

bool is_worth_keeping(const Metadata& metadata) {
  return !metadata.empty() && metadata != Metadata{default_safetensors_format};
}

void require_text_name(const TensorInfo& tensor, const Path& path) {
  if (tensor.name != metadata_key && is_utf8(tensor.name) &&
      tensor.name.find('\0') == std::string::npos)
    return;
  throw Error(ErrorCode::Unsupported, Location{path},
              "this format cannot hold a tensor named " + quote(tensor.name),
              "give it another name (--rename), or write a bundle");
}

}  // namespace tfkeep::formats
