#pragma once

// Where the services' settings and secrets come from. Nothing here puts a value in a message.

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/paths.h"

namespace tfkeep::storage {

using Json = nlohmann::json;

/// The first of these environment variables that is set and not empty, or else "".
std::string variable(std::initializer_list<const char*> names);
bool is_switched_on(const char* name);
/// All the variables whose names start so, with their values.
std::string variables_starting(std::string_view start);

/// The file that the variable `name` gives, or else the one at `in_home`.
Path settings_file(const char* name, const Path& in_home);
/// Without white space at its end. Nullopt if there is no such file.
std::optional<std::string> text_in(const Path& file);
/// The same, where the file must exist.
std::string required_text_in(const Path& file);
/// What a shell command prints. `setting` names it in the error if it fails.
std::string output_of(const std::string& command, std::string_view setting);

/// A text that is no JSON object counts as an empty one: the parser's message would quote it.
Json json_object(std::string_view text);
/// A member that is a string or a number, or else "".
std::string member(const Json& object, const char* name);

}  // namespace tfkeep::storage
