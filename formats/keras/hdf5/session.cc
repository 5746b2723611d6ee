#include "formats/keras/hdf5/session.h"

#include <tfkeep/error.h>

#include <algorithm>
#include <limits>

#include "base/text.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

namespace tfkeep::formats::hdf5 {

/// libhdf5's way to a Backing.
struct Driver : H5FD_t {
  Session* session = nullptr;

  static Session& of(const H5FD_t* file) { return *static_cast<const Driver*>(file)->session; }

  static H5FD_t* open(const char*, unsigned, hid_t access, haddr_t) {
    auto* const file = new (std::nothrow) Driver{};
    if (file != nullptr) file->session = *static_cast<Session* const*>(H5Pget_driver_info(access));
    return file;
  }

  static herr_t read(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t at, std::size_t size, void* memory) {
    return of(file).calling_back([&] {
      const Backing& backing = of(file).backing_;
      const MutableBytes target(static_cast<std::byte*>(memory), size);
      const std::uint64_t present = at < backing.size ? std::min(size, backing.size - at) : 0;
      if (present != 0) backing.read(at, target.first(present));
      std::ranges::fill(target.subspan(present), std::byte{0});
    });
  }

  static herr_t write(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t at, std::size_t size,
                      const void* memory) {
    return of(file).calling_back([&] {
      Backing& backing = of(file).backing_;
      backing.write(at, {static_cast<const std::byte*>(memory), size});
      backing.size = std::max<std::uint64_t>(backing.size, at + size);
    });
  }

  static hid_t registered() {
    static hid_t id = -1;
    if (H5Iis_valid(id) > 0) return id;  // Another user of libhdf5 may have closed it since.
    H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
    driver.version = H5FD_CLASS_VERSION;
    driver.value = 511;  // The last of those that need no registration.
#endif
    driver.name = "tfkeep";
    driver.maxaddr = std::numeric_limits<std::int64_t>::max();
    driver.fc_degree = H5F_CLOSE_STRONG;
    driver.fapl_size = sizeof(Session*);
    driver.open = open;
    driver.read = read;
    driver.write = write;
    driver.close = [](H5FD_t* file) {
      delete static_cast<Driver*>(file);
      return 0;
    };
    driver.query = [](const H5FD_t*, unsigned long* features) {
      *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
      return 0;
    };
    driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
      return of(file).backing_.size;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return of(file).allocated_; };
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
      of(file).allocated_ = end;
      return 0;
    };
    const H5FD_mem_t free_lists[] = H5FD_FLMAP_DICHOTOMY;
    std::ranges::copy(free_lists, driver.fl_map);
    return id = H5FDregister(&driver);
  }
};

Session::Silence::Silence() {
  H5Eget_auto2(H5E_DEFAULT, &printer, &argument);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Session::Silence::~Silence() { H5Eset_auto2(H5E_DEFAULT, printer, argument); }

Session::Session(Backing backing, Path path)
    : backing_(std::move(backing)), path_(std::move(path)) {
  const Handle access = own(H5Pcreate(H5P_FILE_ACCESS));
  Session* const self = this;
  check(H5Pset_driver(access, Driver::registered(), static_cast<const void*>(&self)));
  // Its cache counts an object's bytes in the file, which take 30 times as many in memory.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  check(H5Pget_mdc_config(access, &cache));
  cache.max_size = cache.initial_size = cache.min_size;
  check(H5Pset_mdc_config(access, &cache));
  file_ = own(backing_.write ? H5Fcreate("file", H5F_ACC_TRUNC, H5P_DEFAULT, access)
                             : H5Fopen("file", H5F_ACC_RDONLY, access));
}

Session::~Session() = default;

std::uint64_t Session::close() {
  check(H5Fclose(file_.release()));
  return allocated_;
}

herr_t Session::calling_back(const std::function<void()>& work) noexcept {
  try {
    work();
    return 0;
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
    return -1;
  }
}

void Session::throw_damaged(const std::string& fault) const {
  throw Error(ErrorCode::Corrupt, Location{path_}, "the HDF5 structure is damaged: " + fault,
              "copy the file again");
}

void Session::throw_failure() {
  if (failure_) std::rethrow_exception(failure_);
  struct Innermost {
    std::string text;
    hid_t kind = -1;
  } innermost;
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_UPWARD,
      [](unsigned depth, const H5E_error2_t* error, void* result) {
        if (depth == 0 && error->desc != nullptr)
          *static_cast<Innermost*>(result) = {printable(error->desc), error->min_num};
        return 0;
      },
      &innermost);
  if (backing_.write) {
    throw Error(ErrorCode::Unsupported, Location{path_},
                "HDF5 cannot hold these tensors: " + innermost.text,
                "rename them, or write safetensors");
  }
  // From version 2 of the first block on, damage would have failed a checksum.
  std::byte version{};
  if (constexpr std::uint64_t version_at = 8; backing_.size > version_at)
    backing_.read(version_at, {&version, 1});
  if (file_ >= 0 && version >= std::byte{2} &&
      innermost.text.find("version") != std::string::npos) {
    throw Error(ErrorCode::Unsupported, Location{path_},
                "this file needs a newer libhdf5: " + innermost.text,
                "save it without h5py's libver=\"latest\"");
  }
  if (innermost.kind != H5E_TRUNCATED && backing_.size >= allocated_) throw_damaged(innermost.text);
  throw Error(ErrorCode::Truncated, Location{path_}, "the HDF5 file is cut short",
              "copy the file again");
}

}  // namespace tfkeep::formats::hdf5
