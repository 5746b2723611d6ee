// NumPy's own interface, because the buffer protocol and DLPack refuse its bfloat16 and float8.

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <tfkeep/gpu.h>

#include "python/bindings/bindings.h"

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

namespace tfkeep::python {
namespace {

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::string_view utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

template <class... Arguments>
nb::object call_helper(const char* name, Arguments... arguments) {
  // Not a static initializer, whose lock a thread would wait for while it holds the GIL.
  static nb::handle helpers;
  if (!helpers.is_valid()) helpers = nb::module_::import_("tfkeep._arrays").release();
  return helpers.attr(name)(arguments...);
}

PyArray_Descr* numpy_dtype(DType dtype) {
  static std::map<DType, PyObject*> known;
  auto found = known.find(dtype);
  if (found == known.end())
    found =
        known.emplace(dtype, call_helper("numpy_dtype", dtype_name(dtype)).release().ptr()).first;
  return reinterpret_cast<PyArray_Descr*>(found->second);
}

DType dtype_of_array(PyArrayObject* array) {
  static std::map<int, DType> known;
  const int number = PyArray_TYPE(array);
  if (const auto found = known.find(number); found != known.end()) return found->second;
  const nb::handle descriptor(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
  const DType dtype = as_dtype(nb::cast<std::string>(call_helper("dtype_name", descriptor)));
  if (number != NPY_VOID) known.emplace(number, dtype);
  return dtype;
}

/// An array over `data`, or with memory of its own if that is null.
nb::object new_array(DType dtype, const std::vector<std::int64_t>& sizes,
                     const std::int64_t* strides, void* data, int flags, nb::object owner) {
  PyArray_Descr* const descriptor = numpy_dtype(dtype);
  Py_INCREF(descriptor);
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(sizes.size()),
                                   sizes.data(), strides, data, flags, nullptr));
  if (data != nullptr) PyArray_SetBaseObject(as_array(array), owner.release().ptr());
  return array;
}

template <class Object>
nb::capsule capsule_of(Object object) {
  return {new Object(std::move(object)),
          [](void* held) noexcept { delete static_cast<Object*>(held); }};
}

Tensor strings_of(PyArrayObject* array, Shape shape) {
  Strings strings;
  strings.reserve(shape.element_count());
  for (std::size_t index = 0; index < shape.element_count(); ++index) {
    const nb::object item = checked(PyArray_GETITEM(
        array, PyArray_BYTES(array) + index * static_cast<std::size_t>(PyArray_ITEMSIZE(array))));
    if (nb::isinstance<nb::bytes>(item)) {
      strings.emplace_back(PyBytes_AS_STRING(item.ptr()), nb::len(item));
    } else if (nb::isinstance<nb::str>(item)) {
      strings.push_back(std::string(utf8_of(item)));
    } else {
      throw nb::type_error(
          fmt::format("a tensor holds numbers, bytes or str, not {}", nb::inst_name(item).c_str())
              .c_str());
    }
  }
  return Tensor::of_strings(std::move(strings), std::move(shape));
}

/// `array` has the layout of a tensor.
Tensor view_of(nb::object held) {
  PyArrayObject* const array = as_array(held);
  Shape shape(std::vector(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)));
  const DType dtype = dtype_of_array(array);
  if (dtype == DType::String) return strings_of(array, std::move(shape));
  const std::span bytes(static_cast<std::byte*>(PyArray_DATA(array)),
                        static_cast<std::size_t>(PyArray_NBYTES(array)));
  std::shared_ptr<const void> owner(held.release().ptr(), [](PyObject* object) {
    const HeldGil gil;
    Py_DECREF(object);
  });
  if (PyArray_ISWRITEABLE(array))
    return Tensor::view_of_bytes(dtype, std::move(shape), bytes, std::move(owner));
  return Tensor::view_of_bytes(dtype, std::move(shape), std::span<const std::byte>(bytes),
                               std::move(owner));
}

using Foreign = nb::ndarray<nb::ro>;

DType dtype_of_foreign(const Foreign& array) {
  const nb::dlpack::dtype type = array.dtype();
  static const std::map<int, const char*> names = {{0, "int{}"},
                                                   {1, "uint{}"},
                                                   {2, "float{}"},
                                                   {4, "bfloat{}"},
                                                   {5, "complex{}"},
                                                   {6, "bool"},
                                                   {9, "float8_e4m3b11fnuz"},
                                                   {10, "float8_e4m3fn"},
                                                   {11, "float8_e4m3fnuz"},
                                                   {12, "float8_e5m2"},
                                                   {13, "float8_e5m2fnuz"}};
  static std::map<std::pair<int, int>, DType> known;
  if (const auto found = known.find({type.code, type.bits});
      found != known.end() && type.lanes == 1)
    return found->second;
  const auto name = names.find(type.code);
  if (name == names.end() || type.lanes != 1 || type.bits < 8)
    throw nb::type_error("TensorFlow's files have no such dtype as this DLPack tensor's");
  const DType dtype = as_dtype(fmt::format(fmt::runtime(name->second), type.bits));
  return known[{type.code, type.bits}] = dtype;
}

/// A NumPy view of a DLPack tensor in the CPU's memory.
nb::object numpy_view(const Foreign& array, bool is_writable) {
  const DType dtype = dtype_of_foreign(array);
  std::vector strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  for (std::int64_t& stride : strides) stride *= static_cast<std::int64_t>(dtype_size(dtype));
  return new_array(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, strides.data(),
                   const_cast<void*>(array.data()), is_writable ? NPY_ARRAY_WRITEABLE : 0,
                   capsule_of(array));
}

Tensor gpu_view(const Foreign& array) {
  Shape shape(std::vector(array.shape_ptr(), array.shape_ptr() + array.ndim()));
  std::int64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] > 1 && array.stride(axis) != stride && array.size() != 0)
      throw Error(ErrorCode::InvalidArgument, "a tensor on a GPU must be C-contiguous");
  }
  return Tensor::view_on(Device::cuda(array.device_id()), dtype_of_foreign(array), std::move(shape),
                         const_cast<void*>(array.data()), std::make_shared<Foreign>(array));
}

/// `written` names the array if it is to be written.
Tensor to_tensor(nb::handle given, std::optional<std::string_view> written) {
  const auto refuse = [&](std::string_view fault) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} cannot be updated in place, because it is {}", *written, fault));
  };
  nb::object array = PyArray_CheckExact(given.ptr())
                         ? nb::borrow(given)
                         : call_helper("plain", given, written.has_value());
  if (array.is_none()) refuse("not a mutable array");
  if (!PyArray_Check(array.ptr())) {
    nb::ndarray<> writable;
    Foreign foreign;
    if (written && nb::try_cast(array, writable, false)) {
      foreign = Foreign(writable);
    } else if (!nb::try_cast(array, foreign, false)) {
      given.attr("__dlpack__")();  // Raises the exporter's reason.
      throw nb::type_error("this object's DLPack export is not understood");
    }
    if (foreign.data() == nullptr && foreign.size() != 0) {
      throw Error(ErrorCode::InvalidArgument, "the tensor has no memory of its own",
                  "gather a sharded tensor first");
    }
    if (foreign.device_type() == nb::device::cuda::value) {
      if (written && !writable.is_valid()) refuse("read-only");
      return gpu_view(foreign);
    }
    if (foreign.device_type() != nb::device::cpu::value &&
        foreign.device_type() != nb::device::cuda_host::value) {
      throw Error(ErrorCode::Unsupported, "the tensor is on another device", "copy it to the CPU");
    }
    array = numpy_view(foreign, writable.is_valid());
  }
  const bool has_layout = PyArray_ISCARRAY_RO(as_array(array));
  if (written) {
    if (!PyArray_ISWRITEABLE(as_array(array))) refuse("read-only");
    if (!has_layout) refuse("not C-contiguous, aligned and in this machine's byte order");
    if (dtype_of_array(as_array(array)) == DType::String) refuse("an array of strings");
  }
  return view_of(has_layout ? std::move(array) : call_helper("laid_out", array));
}

Tensor on_cpu(Tensor tensor) {
  return tensor.device().is_cpu() ? std::move(tensor) : to_device(tensor, Device::cpu());
}

template <class Named>
Named all_of(const nb::dict& arrays, bool are_written) {
  Named tensors;
  for (const auto& [key, array] : arrays) {
    if (!nb::isinstance<nb::str>(key)) throw nb::type_error("a tensor's name must be a str");
    const auto name = utf8_of(key);
    tensors.emplace_hint(tensors.end(), name,
                         are_written ? to_write(array, name) : on_cpu(to_read(array)));
  }
  return tensors;
}

}  // namespace

Tensor to_read(nb::handle array) { return to_tensor(array, std::nullopt); }
Tensor to_write(nb::handle array, std::string_view what) { return to_tensor(array, what); }
NamedTensors all_to_read(const nb::dict& arrays) { return all_of<NamedTensors>(arrays, false); }
NamedTensors all_to_write(const nb::dict& arrays) { return all_of<NamedTensors>(arrays, true); }
NamedVariables variables_to_read(const nb::dict& arrays) {
  return all_of<NamedVariables>(arrays, false);
}

nb::object to_numpy(Tensor tensor) {
  tensor = on_cpu(std::move(tensor));
  if (!tensor.holds_strings()) {
    const nb::capsule owner = capsule_of(std::move(tensor));
    const auto& held = *static_cast<const Tensor*>(owner.data());
    const bool is_writable = held.writable() && held.address() != nullptr;
    return new_array(held.dtype(), held.shape().sizes(), nullptr, held.address(),
                     is_writable ? NPY_ARRAY_WRITEABLE : 0, owner);
  }
  nb::object array = new_array(DType::String, tensor.shape().sizes(), nullptr, nullptr, 0, {});
  auto** item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : tensor.strings())
    Py_XDECREF(std::exchange(*item++, nb::bytes(text.data(), text.size()).release().ptr()));
  return array;
}

std::pair<nb::object, Tensor> uninitialized_array(const TensorInfo& tensor) {
  nb::object array = new_array(tensor.dtype, tensor.shape.sizes(), nullptr, nullptr, 0, {});
  Tensor view =
      Tensor::view_on(Device::cpu(), tensor.dtype, tensor.shape, PyArray_DATA(as_array(array)));
  return {std::move(array), std::move(view)};
}

void bind_arrays(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  module.def("as_array", [](nb::handle array) { return to_read(array); });
}

}  // namespace tfkeep::python
