#pragma once

#include <filesystem>
#include <string>

namespace tfkeep::inline base {

/// Tells the user what a call has done or found by itself, where it has no report to say so in. It
/// goes to the handler of <tfkeep/runtime.h>.
void send_note(const std::string& note);
/// As "PATH: NOTE".
void send_note(const std::filesystem::path& path, const std::string& note);

}  // namespace tfkeep::inline base
