// Ctrl-C, SIGTERM and SIGHUP end the command at once, except in the middle of a write.
#pragma once

namespace extattn::command {

// A signal that the parent had ignored stays ignored.
void handle_interrupts();

// While any thread holds one, an interrupt waits. A thread must not hold two.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace extattn::command
