#include "cli/command.h"

#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>
#include <tfkeep/url.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"
#include "cli/output.h"
#include "storage/patterns.h"
#include "storage/store.h"

namespace tfkeep::cli {
namespace {

// CLI11 splits a word like "[a,b]", which a file's name may be, unless something precedes it.
constexpr char bracket_guard = '\x1f';

/// Before parsing, since a usage error may quote any word. Also in "--output=URL" and "-oURL".
std::string without_url_secrets(const std::string& word) {
  std::size_t start = 0;
  if (word.starts_with("--")) {
    start = word.find('=') + 1;
  } else if (word.starts_with('-')) {
    start = std::min({word.find("http"), word.find("s3:"), word.find("gs:"), word.size()});
  }
  return word.substr(0, start) + hide_secrets(word.substr(start)).native();
}

std::vector<std::string> guarded_in_reverse(int count, const char* const* words) {
  std::vector<std::string> guarded;
  for (int index = count; index-- > 1;) {
    std::string& word = guarded.emplace_back(without_url_secrets(words[index]));
    if (word.starts_with('[') && word.ends_with(']')) word.insert(0, 1, bracket_guard);
  }
  return guarded;
}

// CLI11's own conversions read "010" as octal.
template <class Value>
void parse_into(Value& target, const std::string& name, const std::string& word) {
  if constexpr (std::is_arithmetic_v<Value>) {
    const char* const end = word.data() + word.size();
    const auto result = std::from_chars(word.data(), end, target);
    if (result.ec == std::errc{} && result.ptr == end) return;
    const char* kind = std::is_floating_point_v<Value> ? "a number"
                       : std::is_signed_v<Value>       ? "a whole number"
                                                       : "a whole number, 0 or more";
    throw CLI::ParseError(fmt::format("{} takes {}, not {}", name, kind, quote(word)), 2);
  } else {
    target = word.substr(word.starts_with(bracket_guard) ? 1 : 0);
  }
}

template <class Value>
void parse_into(std::optional<Value>& target, const std::string& name, const std::string& word) {
  parse_into(target.emplace(), name, word);
}

template <class Value>
void parse_into(std::vector<Value>& target, const std::string& name, const std::string& word) {
  parse_into(target.emplace_back(), name, word);
}

template <class Value>
constexpr bool is_vector = false;
template <class Value>
constexpr bool is_vector<std::vector<Value>> = true;

bool collects(Command::Target target) {
  return std::visit([]<class Value>(Value*) { return is_vector<Value>; }, target);
}

CLI::Option* add_value(CLI::App& app, const std::string& names, Command::Target target,
                       const std::string& help, Command::Need need) {
  const auto parse = [names, target](const CLI::results_t& words) {
    for (const std::string& word : words) {
      std::visit([&](auto* value) { parse_into(*value, names, word); }, target);
    }
    return true;
  };
  CLI::Option* option = app.add_option(names, parse, help);
  if (collects(target)) option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  return option->required(need == Command::Need::Required);
}

}  // namespace

Command::Command(const std::string& name, const std::string& summary)
    : root_(std::make_unique<CLI::App>(summary, name)), app_(root_.get()), full_name_(name) {
  app_->set_help_flag("-h,--help", "Print this help");
  app_->set_version_flag("--version", fmt::format("{} {}", name, version()), "Print the version");
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->get_formatter()->label("REQUIRED", "(required)");
  app_->get_formatter()->label("Positionals", "Arguments");
}

Command::Command(CLI::App* app, std::string full_name)
    : app_(app), full_name_(std::move(full_name)) {}

Command::~Command() = default;

Command& Command::add(const std::string& name, const std::string& summary) {
  app_->require_subcommand(0, 1);
  CLI::App* app = app_->add_subcommand(name, summary)->group("Commands")->footer(std::string());
  return *children_.emplace_back(new Command(app, full_name_ + " " + name));
}

void Command::argument(const std::string& name, Target target, const std::string& help, Need need) {
  CLI::Option* option = add_value(*app_, name, target, help, need);
  if (collects(target)) option->expected(1, -1)->allow_extra_args();
}

void Command::paths(const std::string& name, std::vector<Path>& target, const std::string& help,
                    FilePatterns file_patterns) {
  argument(name, &target, help);
  expand_urls_ = [&target, file_patterns] {
    for (const Path& given : std::exchange(target, {})) {
      std::vector<Path> matches = storage::expand_url(given);
      if (file_patterns == FilePatterns::Keep && matches[0] != given &&
          std::ranges::none_of(matches, storage::is_folder)) {
        for (Path& match : matches) match.replace_filename(given.filename());
        matches.erase(std::ranges::unique(matches).begin(), matches.end());
      }
      std::ranges::move(matches, std::back_inserter(target));
    }
  };
}

void Command::option(const std::string& names, const std::string& placeholder, Target target,
                     const std::string& help, Need need) {
  add_value(*app_, names, target, help, need)->type_name(placeholder);
}

void Command::choice(const std::string& names, std::string& target,
                     const std::vector<std::string>& choices, const std::string& help) {
  add_value(*app_, names, &target, help, Need::Optional)
      ->type_name(CLI::detail::join(choices, "|"))
      ->check(CLI::IsMember(choices).description(""));
}

void Command::flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void Command::output_options(Path& output, bool& force, const std::string& help, Need need) {
  option("-o,--output", "PATH", &output, help, need);
  flag("-f,--force", force, "Replace the output if it exists");
}

void Command::example(const std::string& line, const std::string& explanation) {
  examples_ += fmt::format("\n  # {}\n  tfkeep {}", explanation, line);
  app_->footer("Examples:" + examples_);
}

const Command& Command::selected() const {
  for (const auto& child : children_) {
    if (child->app_->parsed()) return child->selected();
  }
  return *this;
}

Outcome Command::run(int count, const char* const* words) {
  try {
    app_->parse(guarded_in_reverse(count, words));
  } catch (const CLI::CallForHelp&) {
    const std::string& name = selected().full_name_;
    print(selected().app_->help(name == full_name_ ? "" : name.substr(0, name.rfind(' '))));
    return Outcome::Success;
  } catch (const CLI::CallForVersion& request) {
    print(std::string(request.what()) + "\n");
    return Outcome::Success;
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::InvalidArgument, error.what(),
                fmt::format("see `{} --help`", selected().full_name_));
  }
  const Command& verb = selected();
  if (verb.expand_urls_) verb.expand_urls_();
  if (verb.action_) return verb.action_();
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("`{}` needs a command: {}", verb.full_name_,
                          CLI::detail::join(verb.completions({}), ", ")),
              fmt::format("see `{} --help`", verb.full_name_));
}

std::vector<std::string> Command::completions(const std::vector<std::string>& words) const {
  std::vector<std::string> choices;
  for (const auto& child : children_) {
    if (!words.empty() && words.front() == child->app_->get_name()) {
      return child->completions({words.begin() + 1, words.end()});
    }
    choices.push_back(child->app_->get_name());
  }
  if (!children_.empty()) return choices;
  for (const CLI::Option* option : app_->get_options()) {
    for (const std::string& name : option->get_lnames()) choices.push_back("--" + name);
  }
  return choices;
}

}  // namespace tfkeep::cli
