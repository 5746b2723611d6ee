// The module's entry, and how errors and warnings cross between the library and Python.

#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted && PyErr_CheckSignals() != 0) return;
    const auto path = error.path().empty() ? std::nullopt : std::optional(error.path());
    const nb::object raised =
        nb::module_::import_("tfkeep.errors")
            .attr("from_library")(static_cast<int>(error.code()), text_of(error.what()), path,
                                  error.offset());
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

void warn(const Strings& notes) {
  for (const std::string& note : notes)
    nb::module_::import_("tfkeep.errors").attr("warn")(text_of(note));
}

void require_all_taken(const nb::dict& keywords) {
  for (const auto& [name, value] : keywords) {
    throw nb::type_error(
        (std::string("unexpected keyword argument ") + nb::repr(name).c_str()).c_str());
  }
}

}  // namespace tfkeep::python

NB_MODULE(_core, module) {
  using namespace tfkeep::python;
  nb::set_leak_warnings(false);  // A daemon thread may rightly hold an object at exit.
  nb::register_exception_translator(translate);
  module.def("version", tfkeep::version);
  module.def("thread_count", tfkeep::thread_count,
             "How many threads a call may use: TFKEEP_THREADS, or else every core.");
  module.def("set_thread_count", tfkeep::set_thread_count, "count"_a,
             "Set thread_count() for the whole process; 0 restores the default.");
  bind_arrays(module);
  bind_checkpoints(module);
  bind_checkpoint_objects(module);
  bind_events(module);
  bind_inspection(module);
  bind_ops(module);
  bind_optimizers(module);
  bind_process(module);
  bind_records(module);
  bind_record_streams(module);
}
