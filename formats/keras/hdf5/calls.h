#pragma once

#include "formats/keras/hdf5_module.h"

namespace tfkeep::formats::hdf5 {

class Calls final : public Hdf5Module {
 public:
  Hdf5Contents list(const StoredRange& file, const Path& path) override;
  void decode(const StoredRange& file, const Path& path, const Hdf5Dataset& dataset,
              const std::function<void(Bytes)>& take) override;
  std::vector<std::string> read_strings(const StoredRange& file, const Path& path,
                                        const Hdf5Dataset& dataset) override;
  Hdf5Frame lay_out(Hdf5Contents& contents, const Path& path) override;
};

}  // namespace tfkeep::formats::hdf5
