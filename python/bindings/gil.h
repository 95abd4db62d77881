// Giving up Python's lock, and taking it back.
//
// Once the interpreter is shutting down, Python before 3.14 ends a daemon thread that asks for the
// GIL by unwinding its stack, which aborts the process at the first noexcept frame. Here such a
// thread is parked until the process ends, as later versions do.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <thread>

namespace extattn::python {

// For whatever runs Python code or takes the GIL.
auto parked_if_ended(const auto& call) {
  struct Guard {
    int exceptions = std::uncaught_exceptions();
    bool returned = false;
    ~Guard() {
      while (!returned && std::uncaught_exceptions() == exceptions) pause();
    }
  } guard;
  auto result = call();  // NOLINT(misc-const-correctness): some results are moved.
  guard.returned = true;
  return result;
}

auto without_gil(const auto& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      parked_if_ended([&] {
        PyEval_RestoreThread(state);
        return true;
      });
    }
  } const released;
  return work();
}

// For the noexcept frames that are not ours: nanobind's, which call __dlpack__, and PyTorch's. To
// be called at exit, so that until then the process keeps its own handler.
inline void park_threads_that_python_ends() {
  static const std::thread::id exiting = std::this_thread::get_id();
  static const std::terminate_handler previous = std::set_terminate([] {
    while (std::this_thread::get_id() != exiting && !std::current_exception()) pause();
    previous();
  });
}

}  // namespace extattn::python
