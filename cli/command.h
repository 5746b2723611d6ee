#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/paths.h"

// NOLINTNEXTLINE(readability-identifier-naming)
namespace CLI {
class App;
}  // namespace CLI

namespace tfkeep::cli {

/// How a verb ended, short of an error. Only main() turns this into an exit code.
enum class Outcome { Success, Finding };

/// A node of the command line: the program, a group or a verb. It keeps CLI11, which is slow to
/// compile, out of the verbs' files.
class Command {
 public:
  /// Where a parsed value goes. A vector collects repeated values.
  using Target = std::variant<std::string*, Path*, std::int64_t*, std::uint64_t*, double*,
                              std::optional<std::string>*, std::optional<std::int64_t>*,
                              std::optional<std::uint64_t>*, std::optional<double>*,
                              std::vector<std::string>*, std::vector<Path>*, std::vector<double>*>;
  enum class Need { Optional, Required };

  Command(const std::string& name, const std::string& summary);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  Command& add(const std::string& name, const std::string& summary);

  /// A struct for this verb's arguments, which lives as long as the command.
  template <class Arguments>
  Arguments& make_arguments() {
    const auto arguments = std::make_shared<Arguments>();
    arguments_ = arguments;
    return *arguments;
  }

  void argument(const std::string& name, Target target, const std::string& help,
                Need need = Need::Required);
  /// Keep is for a verb that matches the files of one folder itself, and checks that sets are
  /// whole.
  enum class FilePatterns { Expand, Keep };
  /// An argument of several paths, with URLs expanded as a shell expands other paths.
  void paths(const std::string& name, std::vector<Path>& target, const std::string& help,
             FilePatterns file_patterns = FilePatterns::Expand);
  /// `names` is such as "-o,--output"; `placeholder` stands for the value in the help.
  void option(const std::string& names, const std::string& placeholder, Target target,
              const std::string& help, Need need = Need::Optional);
  void choice(const std::string& names, std::string& target,
              const std::vector<std::string>& choices, const std::string& help);
  void flag(const std::string& names, bool& target, const std::string& help);

  /// The options that every reporting or writing verb shares.
  void json_flag(bool& json) { flag("--json", json, "Print JSON"); }
  void output_options(Path& output, bool& force, const std::string& help,
                      Need need = Need::Required);

  /// Adds a command line, without the leading "tfkeep", to the end of the help.
  void example(const std::string& line, const std::string& explanation);
  void on_run(std::function<Outcome()> action) { action_ = std::move(action); }

  /// Parses the command line and runs the verb, or prints help. Bad usage is InvalidArgument.
  Outcome run(int count, const char* const* words);

  /// The subcommands or options that may follow `words`, for shell completion.
  [[nodiscard]] std::vector<std::string> completions(const std::vector<std::string>& words) const;

 private:
  Command(CLI::App* app, std::string full_name);
  [[nodiscard]] const Command& selected() const;

  std::unique_ptr<CLI::App> root_;
  CLI::App* app_;
  std::string full_name_;
  std::vector<std::unique_ptr<Command>> children_;
  std::shared_ptr<void> arguments_;
  std::function<void()> expand_urls_;
  std::function<Outcome()> action_;
  std::string examples_;
};

}  // namespace tfkeep::cli
