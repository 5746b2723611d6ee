// A daemon thread that is inside a call when Python ends sleeps until the process is gone.
//
// It can need the GIL almost anywhere: in a callback, in a destructor, or while nanobind converts
// an argument or a result. So the linker sends the whole module, nanobind included, through these
// two.

#include <Python.h>
#include <unistd.h>
#include <unwind.h>

namespace tfkeep::python {
namespace {

[[noreturn]] void sleep_for_ever() {
  for (;;) pause();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker's --wrap prescribes these names.
extern "C" {

using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*);
Personality __real___gxx_personality_v0;
PyGILState_STATE __real_PyGILState_Ensure();

/// While it shuts down, Python ends a thread that asks for the GIL by unwinding its stack. That
/// would run destructors without the GIL, and abort at a `noexcept` or a `catch (...)`. The
/// unwinder calls this before it does any of those.
_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* frame) {
  if ((actions & _UA_FORCE_UNWIND) != 0 && Py_IsInitialized() == 0) sleep_for_ever();
  return __real___gxx_personality_v0(version, actions, kind, exception, frame);
}

/// Once it has shut down, Python knows no thread, and would add this one to a null interpreter.
/// The process may live much longer, since it waits for a save that is under way.
PyGILState_STATE __wrap_PyGILState_Ensure() {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) sleep_for_ever();
  return __real_PyGILState_Ensure();
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace tfkeep::python
