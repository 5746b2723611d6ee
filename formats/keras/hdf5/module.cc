#include <hdf5.h>

#include "formats/keras/hdf5/calls.h"

tfkeep::formats::Hdf5Module* tfkeep_hdf5_module() {
  H5dont_atexit();  // A save may be finished after the exit handlers have run.
  static tfkeep::formats::hdf5::Calls calls;
  return &calls;
}
