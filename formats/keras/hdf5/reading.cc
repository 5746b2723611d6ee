#include <fmt/core.h>

#include <algorithm>

#include "base/tensor/slicing.h"
#include "base/text.h"
#include "formats/arrays/metadata_json.h"
#include "formats/keras/hdf5/calls.h"
#include "formats/keras/hdf5/dtypes.h"
#include "formats/keras/hdf5/texts.h"

namespace tfkeep::formats::hdf5 {
namespace {

constexpr std::size_t window_bytes = std::size_t{16} << 20;

Backing backing_of(const StoredRange& range) {
  return {range.size, [&range](std::uint64_t offset, MutableBytes target) {
            if (range.file->read_at(range.offset + offset, target) == target.size()) return;
            throw_damaged(range.file->path(), range.offset + offset, "the file has been cut short",
                          ErrorCode::Truncated);
          }};
}

class Listing {
 public:
  Listing(const StoredRange& file, const Path& path)
      : session_(backing_of(file), path), types_(session_), texts_(session_) {}

  Hdf5Contents run() {
    contents_.metadata = text_attribute(session_.file(), std::string(metadata_key).c_str());
    const auto visit = [](hid_t, const char* name, const H5L_info_t* link, void* self) {
      Listing& listing = *static_cast<Listing*>(self);
      return listing.session_.calling_back([&] { listing.add(name, link->type); });
    };
    session_.check(H5Lvisit(session_.file(), H5_INDEX_NAME, H5_ITER_NATIVE, visit, this));
    return std::move(contents_);
  }

 private:
  /// Empty unless the object has such an attribute of one string.
  std::string text_attribute(hid_t object, const char* name) {
    if (session_.check(H5Aexists(object, name)) == 0) return {};
    const Handle attribute = session_.own(H5Aopen(object, name, H5P_DEFAULT));
    const Handle type = session_.own(H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING ||
        H5Sget_simple_extent_npoints(session_.own(H5Aget_space(attribute))) != 1)
      return {};
    return texts_.read(type, 1, [&](hid_t as, void* to) { return H5Aread(attribute, as, to); })[0];
  }

  void add(const std::string& name, H5L_type_t link) {
    if (std::cmp_greater(std::ranges::count(name, '/'), deepest_hdf5_nesting))
      session_.throw_damaged(fmt::format("groups nest deeper than {}", deepest_hdf5_nesting));
    if (!is_utf8(name)) session_.throw_damaged("the name " + quote(name) + " is not text");
    if (link != H5L_TYPE_HARD) return contents_.other_values.push_back({name, "link"});
    const Handle object = session_.own(H5Oopen(session_.file(), name.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) return add_dataset(name, object);
    if (constexpr std::string_view ending = "/vars"; name.ends_with(ending)) {
      if (std::string layer = text_attribute(object, "name"); !layer.empty())
        contents_.layer_names[name.substr(0, name.size() - ending.size())] = std::move(layer);
    }
  }

  void add_dataset(const std::string& name, hid_t object) {
    const Handle space = session_.own(H5Dget_space(object));
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
      return contents_.other_values.push_back({name, "dataset without a shape"});
    hsize_t sizes[H5S_MAX_RANK];
    const int rank = session_.check(H5Sget_simple_extent_dims(space, sizes, nullptr));
    Hdf5Dataset& dataset = contents_.datasets.emplace_back(Hdf5Dataset{name});
    try {
      dataset.shape = Shape(std::vector<std::int64_t>(sizes, sizes + rank));
    } catch (const Error& fault) {
      session_.throw_damaged(fmt::format("tensor {}: {}", quote(name), fault.cause()));
    }
    dataset.stored_size = H5Dget_storage_size(object);
    add_type(dataset, object);
    if (dataset.dtype != DType::String) {
      if (const haddr_t offset = H5Dget_offset(object); offset != HADDR_UNDEF)
        dataset.offset = offset;
    }
    if (!dataset.offset && dataset.foreign_form.empty())
      dataset.foreign_form = foreign_storage(session_.own(H5Dget_create_plist(object)));
  }

  void add_type(Hdf5Dataset& dataset, hid_t object) {
    const Handle type = session_.own(H5Tcopy(session_.own(H5Dget_type(object))));
    const H5T_class_t kind = session_.check(H5Tget_class(type));
    dataset.big_endian = H5Tget_order(type) == H5T_ORDER_BE && kind != H5T_ENUM;
    if (dataset.big_endian) session_.check(H5Tset_order(type, H5T_ORDER_LE));
    std::optional<DType> dtype = kind == H5T_STRING ? DType::String : types_.dtype_of(type);
    if (kind == H5T_OPAQUE) {
      const bool is_bfloat16 =
          H5Tget_size(type) == 2 && text_attribute(object, dtype_attribute) == "bfloat16";
      dtype = is_bfloat16 ? std::optional(DType::BFloat16) : std::nullopt;
    }
    dataset.dtype = dtype.value_or(DType::Variant);
    constexpr const char* kinds[] = {"integer", "float",    "time",      "string", "bitfield",
                                     "opaque",  "compound", "reference", "enum",   "sequence"};
    if (!dtype)
      dataset.foreign_form = std::cmp_less(+kind, std::size(kinds)) ? kinds[kind] : "array";
  }

  /// Such a dataset would make libhdf5 open other files, or load a plugin.
  static std::string foreign_storage(hid_t creation) {
    if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
      return "external";
    for (int index = 0; index < H5Pget_nfilters(creation); ++index) {
      const H5Z_filter_t filter = H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr,
                                                 nullptr, nullptr, 0, nullptr, nullptr);
      if (filter < 1 || filter > H5Z_FILTER_SCALEOFFSET) return fmt::format("filter {}", filter);
    }
    return {};
  }

  Session session_;
  StoredTypes types_;
  TextReader texts_;
  Hdf5Contents contents_;
};

}  // namespace

Hdf5Contents Calls::list(const StoredRange& file, const Path& path) {
  return Listing(file, path).run();
}

void Calls::decode(const StoredRange& file, const Path& path, const Hdf5Dataset& dataset,
                   const std::function<void(Bytes)>& take) {
  Session session(backing_of(file), path);
  // Enough for a row of chunks, each of which is then decompressed once.
  const Handle access = session.own(H5Pcreate(H5P_DATASET_ACCESS));
  session.check(H5Pset_chunk_cache(access, 10'007, 4 * window_bytes, 1));
  const Handle object = session.own(H5Dopen2(session.file(), dataset.name.c_str(), access));
  const Handle type = session.own(H5Dget_type(object));
  const Handle space = session.own(H5Dget_space(object));
  const std::size_t width = dtype_size(dataset.dtype);
  std::vector<std::byte> bytes;
  for (const Slice& window : cut_in_order(dataset.shape, window_bytes / width)) {
    const std::vector<hsize_t> start(window.start.begin(), window.start.end());
    const std::vector<hsize_t> sizes(window.shape.sizes().begin(), window.shape.sizes().end());
    if (!sizes.empty()) {
      session.check(
          H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
    }
    const Handle memory =
        session.own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    bytes.assign(window.shape.element_count() * width, std::byte{0});
    session.check(H5Dread(object, type, memory, space, H5P_DEFAULT, bytes.data()));
    take(bytes);
  }
}

std::vector<std::string> Calls::read_strings(const StoredRange& file, const Path& path,
                                             const Hdf5Dataset& dataset) {
  Session session(backing_of(file), path);
  const Handle object = session.own(H5Dopen2(session.file(), dataset.name.c_str(), H5P_DEFAULT));
  const Handle type = session.own(H5Dget_type(object));
  return TextReader(session).read(type, dataset.shape.element_count(), [&](hid_t as, void* to) {
    return H5Dread(object, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
  });
}

}  // namespace tfkeep::formats::hdf5
