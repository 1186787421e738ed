#include "cli/interrupts.h"

#include <atomic>
#include <csignal>

namespace hone::cli {
namespace {

std::atomic<bool> interrupted = false;

void HandleWith(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

Interrupts::Interrupts() {
  HandleWith([](int) { interrupted = true; });
}

Interrupts::~Interrupts() { HandleWith(SIG_DFL); }

bool Interrupts::Happened() { return interrupted; }

}  // namespace hone::cli
