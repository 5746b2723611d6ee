// The module's entry, and how errors, warnings and Ctrl-C cross between the library and Python.

#include <cxxabi.h>
#include <unistd.h>

#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

std::atomic<bool> ctrl_c_pressed{false};
struct sigaction pythons_action{};

bool is_main_thread() { return gettid() == getpid(); }

/// Only for the main thread.
bool ctrl_c_raises() {
  static const nb::handle signals = nb::module_::import_("_signal").release();
  static const nb::handle get = nb::getattr(signals, "getsignal").release();
  static const nb::handle raising = nb::getattr(signals, "default_int_handler").release();
  return get(SIGINT).is(raising);
}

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

void warn(const Strings& notices) {
  for (const std::string& notice : notices)
    nb::module_::import_("tfkeep.errors").attr("warn")(text_of(notice));
}

void require_all_taken(const nb::dict& keywords) {
  for (const auto& [name, value] : keywords) {
    throw nb::type_error(
        (std::string("unexpected keyword argument ") + nb::repr(name).c_str()).c_str());
  }
}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // Python ends a daemon thread here at exit, and unwinding would touch its objects.
    for (;;) pause();
  }
}

CtrlC::CtrlC() {
  if (!is_main_thread() || !ctrl_c_raises()) return;
  struct sigaction action{};
  action.sa_handler = [](int number) {
    ctrl_c_pressed = true;
    PyErr_SetInterruptEx(number);
  };
  struct sigaction before{};
  sigaction(SIGINT, &action, &before);
  if (before.sa_handler == action.sa_handler) return;  // Inside another call.
  pythons_action = before;
  scope_.emplace(ctrl_c_pressed);
}

CtrlC::~CtrlC() {
  if (!scope_) return;
  sigaction(SIGINT, &pythons_action, nullptr);
  ctrl_c_pressed = false;
}

void CtrlC::throw_if_pending() {
  if (!is_main_thread()) return;
  const nb::gil_scoped_acquire gil;
  if (!ctrl_c_raises() || PyOS_InterruptOccurred() == 0) return;
  PyErr_SetInterrupt();
  throw Error(ErrorCode::Interrupted, "interrupted");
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
  bind_ops(module);
  bind_optimizers(module);
  bind_records(module);
}
