// Giving up Python's lock, and taking it back.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace extattn::python {

// Calls what may take the GIL. Once the interpreter is shutting down, Python before 3.14 ends a
// daemon thread there by unwinding its stack, which aborts at the first noexcept frame. This parks
// the thread until the process ends, as later versions do. `call` must throw nothing of its own.
void park_if_unwound(const auto& call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) pause();
    }
  } guard;
  call();
  guard.returned = true;
}

auto without_gil(const auto& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      park_if_unwound([&] { PyEval_RestoreThread(state); });
    }
  } const released;
  return work();
}

}  // namespace extattn::python
