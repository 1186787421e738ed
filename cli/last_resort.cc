#include "cli/last_resort.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <system_error>

#include "llvm/Support/ErrorHandling.h"
#include "src/base/process.h"

namespace hone::cli {
namespace {

constexpr int kFailed = 1;
int status_when_short = kFailed;

// Allocates nothing, and runs no destructor while other threads still work.
[[noreturn]] void Exit(int status, const char* what, const char* detail = "") {
  std::fprintf(stderr, "hone: error: %s%s\n", what, detail);
  std::_Exit(status);
}

[[noreturn]] void OnTerminate() {
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    Exit(status_when_short, kOutOfMemory);
  } catch (const std::system_error& error) {
    Exit(status_when_short, "cannot go on, perhaps for lack of memory or threads: ", error.what());
  } catch (const std::exception& error) {
    Exit(kFailed, "cannot go on: ", error.what());
  }
  std::abort();
}

}  // namespace

void InstallLastResort(bool is_child) {
  if (is_child) status_when_short = kExitShortOfResources;
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_terminate(OnTerminate);
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { Exit(status_when_short, kOutOfMemory); });
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { Exit(kFailed, "LLVM cannot go on: ", reason); });
}

}  // namespace hone::cli
