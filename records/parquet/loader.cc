#include "records/parquet/loader.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <tfkeep/error.h>

#include <cstdlib>
#include <string>

namespace tfkeep {
namespace {

ParquetModule* load_module() {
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

}  // namespace tfkeep
