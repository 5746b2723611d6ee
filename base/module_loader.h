#pragma once

// A heavy dependency lies in a module, so that only the work that needs it pays for loading it.

namespace tfkeep::inline base {

struct ModuleSpec {
  const char* name;  ///< As in "the Parquet module".
  /// VARIABLES_MODULE in the environment overrides its path, and VARIABLES_SETUP names a program
  /// that builds it first, as scripts/run does.
  const char* variables;
  const char* file;  ///< In the installation's folder of modules.
  const char* entry;
  const char* remedy;
};

/// Returns the address of the entry. Throws Unsupported if the module cannot be loaded.
void* load_module(const ModuleSpec& module);

}  // namespace tfkeep::inline base
