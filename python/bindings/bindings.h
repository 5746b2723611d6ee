#pragma once

// What the binding files share: arrays, text and keywords.

#include <nanobind/nanobind.h>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/error.h>
#include <tfkeep/record_writer.h>
#include <tfkeep/runtime.h>
#include <tfkeep/tensor_source.h>
#include <tfkeep/url.h>
#include <tfkeep/variable.h>

#include <algorithm>

#include "base/paths.h"
#include "python/bindings/process.h"
#include "storage/paths.h"

namespace tfkeep::python {

namespace nb = nanobind;
using namespace nb::literals;
using Strings = std::vector<std::string>;

void bind_arrays(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_checkpoint_objects(nb::module_& module);
void bind_events(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_process(nb::module_& module);
void bind_record_streams(nb::module_& module);
void bind_records(nb::module_& module);

/// The elements of a NumPy array, a DLPack tensor, or whatever NumPy can make an array of. They are
/// shared if they are contiguous, aligned and in this machine's byte order, and otherwise copied.
Tensor to_read(nb::handle array);
/// The same where a copy would lose the writes: throws, naming `what`, unless they can be shared.
Tensor to_write(nb::handle array, std::string_view what);
/// Each entry of a dict, by to_read() or to_write(). Those to read are copied from a GPU.
NamedTensors all_to_read(const nb::dict& arrays);
NamedTensors all_to_write(const nb::dict& arrays);
NamedVariables variables_to_read(const nb::dict& arrays);
/// A NumPy array that shares the tensor's numbers. Strings become an array of bytes objects.
nb::object to_numpy(Tensor tensor);
/// A new array in NumPy's own memory, and a view of it that must not outlive it.
std::pair<nb::object, Tensor> uninitialized_array(const TensorInfo& tensor);

inline std::span<const std::byte> bytes_in(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Bytes that are not UTF-8 are escaped.
nb::object text_of(std::string_view bytes);

/// Passes each sentence to warnings.warn().
void warn(const Strings& notes);

/// Moves an entry that is not None from `keywords` into `target`.
template <class Value>
void take(nb::dict& keywords, const char* name, Value& target) {
  const nb::object value = keywords.attr("pop")(name, nb::none());
  if (!value.is_none() && !nb::try_cast(value, target)) {
    throw nb::type_error((std::string(name) + " cannot be " + nb::repr(value).c_str()).c_str());
  }
}
SaveOptions save_options(nb::dict& keywords);
WriteOptions write_options(nb::dict& keywords);
/// Throws TypeError for an entry that take() has left.
void require_all_taken(const nb::dict& keywords);

/// A checkpoint of any format, as Python holds it.
struct Source {
  std::shared_ptr<const TensorSource> tensors;
};

}  // namespace tfkeep::python

namespace nanobind::detail {

/// A URL comes back as a str, since pathlib would spoil its two slashes.
template <>
struct type_caster<tfkeep::Path> {
  NB_TYPE_CASTER(tfkeep::Path, io_name("str | os.PathLike", "pathlib.Path | str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(source.ptr(), static_cast<void*>(&encoded)) == 0) {
      PyErr_Clear();
      return false;
    }
    value = tfkeep::storage::with_both_slashes(tfkeep::hide_secrets(steal<bytes>(encoded).c_str()));
    return true;
  }

  static handle from_cpp(const tfkeep::Path& path, rv_policy, cleanup_list*) noexcept {
    static import_cache path_class{"pathlib", "Path"};
    try {
      object text = steal(PyUnicode_DecodeFSDefault(path.c_str()));
      return (!text.is_valid() || tfkeep::storage::is_url(path) ? text : path_class.get()(text))
          .release();
    } catch (python_error& error) {
      error.restore();
      return {};
    }
  }
};

/// Only for results: a caster could not say why it refuses an argument.
template <>
struct type_caster<tfkeep::Tensor> {
  static constexpr auto Name = const_name("typing.Any");  // NOLINT(readability-identifier-naming)

  static handle from_cpp(tfkeep::Tensor tensor, rv_policy, cleanup_list*) noexcept {
    try {
      return tfkeep::python::to_numpy(std::move(tensor)).release();
    } catch (python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return {};
  }
};

}  // namespace nanobind::detail
