#include "formats/keras/hdf5_module.h"

#include "base/module_loader.h"
#include "base/threads/gate.h"

// Defined if the program links tfkeep::hdf5.
#pragma weak tfkeep_hdf5_module

namespace tfkeep::formats {
namespace {

Hdf5Module* load_hdf5() {
  auto* entry = tfkeep_hdf5_module;
  if (entry == nullptr) {
    entry = reinterpret_cast<decltype(entry)>(
        load_module({.name = "HDF5",
                     .variables = "TFKEEP_HDF5",
                     .file = "hdf5.so",
                     .entry = "tfkeep_hdf5_module",
                     .remedy = "install libhdf5, link tfkeep::hdf5, or set TFKEEP_HDF5_MODULE to "
                               "the path of hdf5.so"}));
  }
  return entry();
}

}  // namespace

void with_hdf5(const std::function<void(Hdf5Module&)>& use) {
  // Never destroyed, since a save may still be running while a program's statics go.
  static auto* const gate = new Gate("the HDF5 library");
  const Turn turn(*gate);
  static Hdf5Module* const module = load_hdf5();
  use(*module);
}

}  // namespace tfkeep::formats
