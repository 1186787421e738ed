#include "server/descriptors.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

#include "src/base/files.h"

namespace hone {

Descriptors Descriptors::RaiseLimit() {
  constexpr rlim_t kEnough = 1 << 16;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {std::max(limit.rlim_cur, std::min(limit.rlim_max, kEnough)), limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return Descriptors(static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX)));
}

int Descriptors::kept() const {
  constexpr int kMostKept = 1024;
  return std::min(limit_ / 4, kMostKept);
}

absl::Status Descriptors::CheckRoom() const {
  const FileDescriptor next(eventfd(0, EFD_CLOEXEC));
  return next.valid() && MayServe(next.get()) ? absl::OkStatus() : NoRoom();
}

absl::Status Descriptors::NoRoom() const {
  return absl::UnavailableError(absl::StrCat("the server has no room for more connections under its limit of ", limit_,
                                             " open files. Raise that limit, as with `ulimit -Hn` or LimitNOFILE"));
}

}  // namespace hone
