#include <tfkeep/error.h>

#include "base/text.h"
#include "cli/groups.h"
#include "cli/output.h"

namespace tfkeep::cli {
namespace {

// Each script asks the program, so it never goes out of date, and falls back on file names.
constexpr std::string_view bash_script = R"script(_tfkeep() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  choices=$("$1" completion --after "${COMP_WORDS[*]:1:COMP_CWORD-1}")
  [[ $choices != -* || $word == -* ]] || return
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _tfkeep tfkeep
)script";

constexpr std::string_view zsh_script = R"script(#compdef tfkeep
_tfkeep() {
  local -a choices
  choices=(${(f)"$(${words[1]} completion --after "${words[2,CURRENT-1]}")"})
  if [[ ${choices[1]} != -* || $PREFIX == -* ]]; then compadd -a choices; else _files; fi
}
if [[ ${funcstack[1]} == _tfkeep ]]; then _tfkeep; else compdef _tfkeep tfkeep; fi
)script";

constexpr std::string_view fish_script = R"script(function __tfkeep_choices
    set -l words (commandline -opc)
    for choice in ($words[1] completion --after "$words[2..]")
        if not string match -q -- '-*' $choice; or string match -q -- '-*' (commandline -ct)
            echo $choice
        end
    end
end
complete -c tfkeep -a '(__tfkeep_choices)'
)script";

struct CompletionArguments {
  std::string shell;
  std::optional<std::string> after;
};

void print_choices(const Command& program, std::string_view line) {
  std::vector<std::string> words(1);
  for (const char letter : line) {
    if (letter == ' ') {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  for (const std::string& choice : program.completions(words)) print(choice + "\n");
}

std::string_view script_for(const std::string& shell) {
  if (shell == "bash") return bash_script;
  if (shell == "zsh") return zsh_script;
  if (shell == "fish") return fish_script;
  throw Error(ErrorCode::InvalidArgument, "there is no completion for the shell " + quote(shell),
              "name bash, zsh or fish");
}

}  // namespace

void define_completion(Command& program) {
  Command& verb = program.add("completion", "Print a script that completes commands in your shell");
  auto& arguments = verb.make_arguments<CompletionArguments>();
  verb.argument("SHELL", &arguments.shell, "bash, zsh or fish", Command::Need::Optional);
  verb.option("--after", "WORDS", &arguments.after,
              "List what may follow these words; the scripts call this");
  verb.example("completion bash >> ~/.bashrc", "Set it up for bash");
  verb.on_run([&] {
    arguments.after ? print_choices(program, *arguments.after) : print(script_for(arguments.shell));
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli
