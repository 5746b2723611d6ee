#include "base/module_loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <tfkeep/error.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace tfkeep::inline base {
namespace {

char* module_variable(const ModuleSpec& module, const char* ending) {
  return secure_getenv(fmt::format("{}_{}", module.variables, ending).c_str());
}

void run_setup_program(const ModuleSpec& module) {
  char* const arguments[] = {module_variable(module, "SETUP"), nullptr};
  if (arguments[0] == nullptr) return;
  posix_spawn_file_actions_t streams;  // Stdin and stdout may carry the data.
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &streams, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&streams);
  if (status == 0) {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  }
  if (status == 0) return;
  throw Error(ErrorCode::Unsupported, Location{arguments[0]},
              fmt::format("this failed to set up the {} module", module.name),
              "run it by itself to see why");
}

}  // namespace

void* load_module(const ModuleSpec& module) {
  run_setup_program(module);
  // dlopen() takes $ORIGIN for the folder of the program or library that calls it.
  const std::string installed = fmt::format("$ORIGIN/../{}/{}", TFKEEP_MODULE_FOLDER, module.file);
  const char* const chosen = module_variable(module, "MODULE");
  void* const library =
      dlopen(chosen != nullptr ? chosen : installed.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (void* const entry = library != nullptr ? dlsym(library, module.entry) : nullptr) return entry;
  throw Error(ErrorCode::Unsupported,
              fmt::format("the {} module cannot be loaded ({})", module.name, dlerror()),
              module.remedy);
}

}  // namespace tfkeep::inline base
