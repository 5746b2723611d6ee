#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

namespace tfkeep {

enum class ErrorCode {
  InvalidArgument,  ///< The call or the command line asks for something impossible.
  NotFound,         ///< No such file, tensor or tag.
  AlreadyExists,    ///< An output would replace a file, and that was not asked for.
  WrongKind,        ///< The file is of another format than the one needed.
  Truncated,        ///< The file stops early, or a checkpoint lacks one of its files.
  Corrupt,          ///< A checksum fails, or the content contradicts itself or its format.
  Unsupported,      ///< The input is sound, but past a limit of tfkeep or of the target format.
  Io,               ///< The operating system refused; the message gives its reason.
  BrokenPipe,       ///< The reader of an output pipe has gone.
  Interrupted,      ///< request_interrupt() was called.
};

/// Where a fault lies. Either part may be absent.
struct Location {
  std::filesystem::path path;
  std::optional<std::uint64_t> offset;
};

/// The one exception type that tfkeep throws. what() reads "PATH: byte OFFSET: CAUSE; REMEDY".
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, std::string cause, std::string remedy = {});
  Error(ErrorCode code, Location location, std::string cause, std::string remedy = {});

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return location_.path; }
  [[nodiscard]] std::optional<std::uint64_t> offset() const noexcept { return location_.offset; }
  [[nodiscard]] const std::string& cause() const noexcept { return cause_; }
  [[nodiscard]] const std::string& remedy() const noexcept { return remedy_; }

  /// what() without the remedy.
  [[nodiscard]] std::string finding() const;

  /// The same fault, laid at another place.
  [[nodiscard]] Error at(Location location) const;

 private:
  ErrorCode code_;
  Location location_;
  std::string cause_;
  std::string remedy_;
};

}  // namespace tfkeep
