#include <algorithm>
#include <cstring>

#include "formats/arrays/metadata_json.h"
#include "formats/keras/hdf5/calls.h"
#include "formats/keras/hdf5/dtypes.h"

namespace tfkeep::formats::hdf5 {
namespace {

/// Calls `visit(page, offset in it, offset in the range, count)` for each page of a range.
template <class Visit>
void for_each_page(std::uint64_t offset, std::size_t size, const Visit& visit) {
  constexpr std::size_t page_size = Hdf5Frame::page_size;
  for (std::size_t done = 0; done < size;) {
    const std::size_t inside = (offset + done) % page_size;
    const std::size_t count = std::min(page_size - inside, size - done);
    visit((offset + done) / page_size, inside, done, count);
    done += count;
  }
}

Backing backing_of(Hdf5Frame& frame) {
  const auto page_at = [&frame](std::uint64_t number) {
    return frame.pages.try_emplace(number, Hdf5Frame::page_size, '\0').first->second.data();
  };
  return {0,
          [page_at](std::uint64_t offset, MutableBytes target) {
            for_each_page(offset, target.size(), [&](auto page, auto inside, auto at, auto count) {
              std::memcpy(&target[at], page_at(page) + inside, count);
            });
          },
          [page_at](std::uint64_t offset, Bytes bytes) {
            for_each_page(offset, bytes.size(), [&](auto page, auto inside, auto at, auto count) {
              std::memcpy(page_at(page) + inside, &bytes[at], count);
            });
          }};
}

/// Creates the objects, and has room set aside for the numbers without writing them.
class Creation {
 public:
  explicit Creation(Session& session)
      : session_(session),
        types_(session),
        links_(session.own(H5Pcreate(H5P_LINK_CREATE))),
        datasets_(session.own(H5Pcreate(H5P_DATASET_CREATE))) {
    session.check(H5Pset_create_intermediate_group(links_, 1));
    session.check(H5Pset_obj_track_times(datasets_, false));  // The same tensors, the same bytes.
    text_datasets_ = session.own(H5Pcopy(datasets_));
    session.check(H5Pset_alloc_time(datasets_, H5D_ALLOC_TIME_EARLY));
    session.check(H5Pset_fill_time(datasets_, H5D_FILL_TIME_NEVER));
  }

  Handle add_group(const std::string& name) {
    return session_.own(
        H5Gcreate2(session_.file(), name.c_str(), links_, H5P_DEFAULT, H5P_DEFAULT));
  }

  void add_attribute(hid_t object, const char* name, const std::string& text) {
    const hid_t type = types_.of(DType::String);
    const Handle attribute = session_.own(H5Acreate2(
        object, name, type, session_.own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
    const char* const value = text.c_str();
    session_.check(H5Awrite(attribute, type, static_cast<const void*>(&value)));
  }

  void add_dataset(Hdf5Dataset& dataset) {
    const bool is_text = dataset.dtype == DType::String;
    const std::vector<hsize_t> sizes(dataset.shape.sizes().begin(), dataset.shape.sizes().end());
    const Handle space =
        session_.own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    const hid_t type = types_.of(dataset.dtype);
    const Handle object =
        session_.own(H5Dcreate2(session_.file(), dataset.name.c_str(), type, space, links_,
                                is_text ? text_datasets_ : datasets_, H5P_DEFAULT));
    if (dataset.dtype == DType::BFloat16) add_attribute(object, dtype_attribute, "bfloat16");
    if (dataset.shape.element_count() == 0) return;
    if (!is_text) {
      dataset.offset = session_.check(H5Dget_offset(object));
      return;
    }
    std::vector<const char*> pointers;
    pointers.reserve(dataset.strings.size());
    for (const std::string& text : dataset.strings) pointers.push_back(text.c_str());
    session_.check(H5Dwrite(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                            static_cast<const void*>(pointers.data())));
  }

 private:
  Session& session_;
  StoredTypes types_;
  Handle links_;
  Handle datasets_;
  Handle text_datasets_;
};

}  // namespace

Hdf5Frame Calls::lay_out(Hdf5Contents& contents, const Path& path) {
  Hdf5Frame frame;
  Session session(backing_of(frame), path);
  {
    Creation creation(session);
    if (!contents.metadata.empty())
      creation.add_attribute(session.file(), std::string(metadata_key).c_str(), contents.metadata);
    creation.add_group("vars");  // Keras 2 needs it, even when it is empty.
    for (const auto& [layer, name] : contents.layer_names)
      creation.add_attribute(creation.add_group(layer + "/vars"), "name", name);
    for (Hdf5Dataset& dataset : contents.datasets) creation.add_dataset(dataset);
  }
  frame.size = session.close();
  return frame;
}

}  // namespace tfkeep::formats::hdf5
