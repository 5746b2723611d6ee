#include "records/parquet/loader.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include "base/module_loader.h"

namespace tfkeep::records {

ParquetModule& parquet_module() {
  static ParquetModule* const module =
      reinterpret_cast<decltype(&tfkeep_parquet_module)>(load_module(
          {.name = "Parquet",
           .variables = "TFKEEP_PARQUET",
           .file = "parquet.so",
           .entry = "tfkeep_parquet_module",
           .remedy =
               "from pip, install 'tfkeep[parquet]'; otherwise build it with scripts/parquet, or "
               "set TFKEEP_PARQUET_MODULE to its path"}))();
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
