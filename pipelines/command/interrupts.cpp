#include "pipelines/command/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace extattn::command {
namespace {

std::atomic<int> holders = 0;
std::atomic<int> received = 0;
std::atomic<std::time_t> first_received_at = 0;

// By the signal itself, so that a shell's loop stops too.
void end_with(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_interrupt(int number) {
  const std::time_t now = std::time(nullptr);
  std::time_t first = 0;
  // A write may be stuck for good. `timeout` sends its signal twice, which is not yet insisting.
  const bool insists = !first_received_at.compare_exchange_strong(first, now) && now - first > 1;
  received = number;
  if (holders == 0 || insists) end_with(number);
}

void release() {
  if (--holders == 0 && received != 0) end_with(received);
}

}  // namespace

void handle_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = on_interrupt;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

Uninterrupted::Uninterrupted() {
  ++holders;
  if (received == 0) return;
  release();
  // The last of the other holders ends the process.
  for (;;) pause();
}

Uninterrupted::~Uninterrupted() { release(); }

}  // namespace extattn::command
