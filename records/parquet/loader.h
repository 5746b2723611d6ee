#pragma once

#include <tfkeep/error.h>

#include "records/parquet/module.h"

namespace tfkeep::records {

/// Loads the module on first use. Throws Unsupported if it was not built.
ParquetModule& parquet_module();

/// Runs `action`, and turns a failure of Arrow's into `fault` with Arrow's reason added.
void calling_arrow(const Error& fault, const std::function<void()>& action);

}  // namespace tfkeep::records
