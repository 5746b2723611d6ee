#include "storage/services/settings.h"

#include <fmt/core.h>
#include <strings.h>
#include <tfkeep/error.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace tfkeep::storage {
namespace {

std::string rest_of(std::FILE* stream) {
  std::string text;
  for (int each = 0; (each = std::fgetc(stream)) != EOF;) text += static_cast<char>(each);
  return text.erase(text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = secure_getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool is_switched_on(const char* name) { return strcasecmp(variable({name}).c_str(), "true") == 0; }

std::string variables_starting(std::string_view start) {
  std::string all;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(start)) all += std::string(*entry) + '\n';
  }
  return all;
}

Path settings_file(const char* name, const Path& in_home) {
  std::string chosen = variable({name});
  if (!chosen.empty() && !chosen.starts_with("~/")) return chosen;
  return variable({"HOME"}) + '/' + (chosen.empty() ? in_home.native() : chosen.substr(2));
}

std::optional<std::string> text_in(const Path& file) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(file.c_str(), "re"),
                                                               std::fclose);
  if (stream) return rest_of(stream.get());
  const int cause = errno;
  // HOME may be another user's, and a "name" that is too long may be the secret itself.
  if (access(file.c_str(), F_OK) != 0) return std::nullopt;
  throw Error(ErrorCode::Io, Location{file},
              "these settings cannot be read: " + std::generic_category().message(cause));
}

std::string required_text_in(const Path& file) {
  if (std::optional<std::string> text = text_in(file)) return std::move(*text);
  // The variable that should name the file may hold the secret itself.
  throw Error(ErrorCode::Io, "a file that should hold credentials does not exist",
              "check the variables and the profile that name one");
}

std::string output_of(const std::string& command, std::string_view setting) {
  // NOLINTNEXTLINE(bugprone-command-processor): the user has set this command to be run.
  std::FILE* const pipe = popen(("exec </dev/null; " + command).c_str(), "re");
  const std::string output = pipe != nullptr ? rest_of(pipe) : "";
  if (pipe != nullptr && pclose(pipe) == 0 && !output.empty()) return output;
  throw Error(ErrorCode::Io, fmt::format("the command in {} gave no credentials", setting),
              "run it by itself to see why");
}

Json json_object(std::string_view text) {
  Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return parsed.is_object() ? parsed : Json::object();
}

std::string member(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end()) return {};
  return found->is_string() ? found->get<std::string>() : found->is_number() ? found->dump() : "";
}

}  // namespace tfkeep::storage
