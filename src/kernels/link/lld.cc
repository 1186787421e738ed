#include "src/kernels/link/lld.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/match.h"
#include "lld/Common/Driver.h"
#include "llvm/Support/Signals.h"

LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)

namespace hone {

absl::Status RunLld(const std::vector<std::string>& words) {
  std::vector<const char*> arguments(words.size());
  std::ranges::transform(words, arguments.begin(), &std::string::c_str);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex one_at_a_time;  // lld keeps global state.
  const std::lock_guard lock(one_at_a_time);
  const bool linked =
      lld::lldMain(arguments, stream, stream,
                   {{lld::Gnu, &lld::elf::link}, {lld::Darwin, &lld::macho::link}, {lld::WinLink, &lld::coff::link}})
          .retCode == 0;
  // lld takes over SIGINT, SIGILL and the rest to remove its output, and does not give them back.
  llvm::sys::unregisterHandlers();
  if (linked) return absl::OkStatus();
  // Nothing else that can go wrong depends on the code.
  const bool is_the_codes_fault = absl::StrContains(messages, "undefined symbol");
  return absl::Status(is_the_codes_fault ? absl::StatusCode::kInternal : absl::StatusCode::kUnavailable,
                      "linking failed: " + messages);
}

}  // namespace hone
