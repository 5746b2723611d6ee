#include "records/parquet/loader.h"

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

namespace tfkeep::records {
namespace {

/// scripts/run names a program that builds the module, so that Arrow is fetched only if needed.
void run_setup_program() {
  char* const arguments[] = {secure_getenv("TFKEEP_PARQUET_SETUP"), nullptr};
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
              "this failed to set up the Parquet module", "run it by itself to see why");
}

ParquetModule* load_module() {
  run_setup_program();
  // dlopen() takes $ORIGIN for the folder of the program or library that calls it.
  const char* const chosen = std::getenv("TFKEEP_PARQUET_MODULE");
  void* const library = dlopen(chosen != nullptr ? chosen : "$ORIGIN/../" TFKEEP_PARQUET_MODULE,
                               RTLD_LAZY | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "tfkeep_parquet_module") : nullptr;
  if (entry == nullptr) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("the Parquet module cannot be loaded ({})", dlerror()),
                "from pip, install 'tfkeep[parquet]'; otherwise build it with scripts/parquet, or "
                "set TFKEEP_PARQUET_MODULE to its path");
  }
  return reinterpret_cast<decltype(&tfkeep_parquet_module)>(entry)();
}

}  // namespace

ParquetModule& parquet_module() {
  static ParquetModule* const module = load_module();
  return *module;
}

void calling_arrow(const Error& fault, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(fault.code(), Location{fault.path()},
                fmt::format("{} ({})", fault.cause(), error.what()), fault.remedy());
  }
}

}  // namespace tfkeep::records
