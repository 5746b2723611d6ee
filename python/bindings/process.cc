#include "python/bindings/process.h"

#include <unistd.h>

#include <array>

#include "base/threads/exit.h"
#include "base/threads/signals.h"
#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

std::atomic<bool> ctrl_c_pressed{false};
struct sigaction pythons_action{};
std::array<std::atomic<bool>, NSIG> is_postponed{};

// The module `_signal` is built in, and calling it runs no Python code, and so no handler.
nb::handle get_handler;
nb::handle raising_handler;

bool is_main_thread() { return gettid() == getpid(); }

bool ctrl_c_raises() { return get_handler(SIGINT).is(raising_handler); }

}  // namespace

void run_signal_handlers() {
  if (!is_main_thread()) return;
  calling_back([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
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
  const HeldGil gil;
  if (!ctrl_c_raises() || PyOS_InterruptOccurred() == 0) return;
  PyErr_SetInterrupt();
  throw Error(ErrorCode::Interrupted, "interrupted");
}

PostponedHandlers::PostponedHandlers() {
  if (!is_main_thread()) return;
  struct sigaction postponing{};
  postponing.sa_handler = [](int number) { is_postponed[number] = true; };
  postponing.sa_flags = SA_RESTART;
  for (int number = 1; number < NSIG; ++number) {
    if (!is_outside_signal(number) || PyCallable_Check(get_handler(number).ptr()) == 0) continue;
    sigaction(number, &postponing, &replaced_.emplace_back(number, postponing).second);
  }
  // Those that came earlier run now.
  if (PyErr_CheckSignals() == 0) return;
  resume();
  throw nb::python_error();
}

void PostponedHandlers::resume() noexcept {
  for (const auto& [number, action] : std::exchange(replaced_, {})) {
    sigaction(number, &action, nullptr);
    if (is_postponed[number].exchange(false)) raise(number);
  }
}

void bind_process(nb::module_& module) {
  const nb::module_ signals = nb::module_::import_("_signal");
  get_handler = nb::getattr(signals, "getsignal").release();
  raising_handler = nb::getattr(signals, "default_int_handler").release();
  // Python's own use of OpenSSL has it torn down before the library's last duties, which may write
  // to a bucket. No Python code runs after this.
  Py_AtExit([] { do_exit_duties(); });
  module.def("do_exit_duties", [] { return computing(do_exit_duties); });
}

}  // namespace tfkeep::python
