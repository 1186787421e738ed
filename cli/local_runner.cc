#include "cli/local_runner.h"

#include <csignal>

#include "cli/commands.h"
#include "src/target/cpus.h"
#include "worker/trial_child.h"

namespace hone::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void HandleWith(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

LocalRunner::LocalRunner()
    : process_({.command = {"/proc/self/exe", kTrialChildCommand}, .cancelled = [] { return interrupted != 0; }}) {
  HandleWith([](int) { interrupted = 1; });
}

LocalRunner::~LocalRunner() { HandleWith(SIG_DFL); }

v1::Machine LocalRunner::Machine() const { return DescribeThisMachine(); }
std::string LocalRunner::LlvmVersion() const { return hone::LlvmVersion(); }

int TrialChild() { return ServeTrials(); }

}  // namespace hone::cli
