// How a server shares out its file descriptors. The kernel always gives the lowest free number, so a new one's number
// tells how many are in use.
//
//   0 ............ connections that are served | being turned away | kept for the log, uploads and HTTP ..... limit
#pragma once

#include "src/base/status.h"

namespace hone {

class Descriptors {
 public:
  // Raises this process's limit as far as it may.
  static Descriptors RaiseLimit();

  bool MayServe(int connection) const { return connection < limit_ - kept() - kept() / 4; }
  bool MayAnswer(int connection) const { return connection < limit_ - kept(); }
  int most_http_connections() const { return kept() / 2; }

  // Whether the next connection would be served.
  absl::Status CheckRoom() const;
  absl::Status NoRoom() const;

 private:
  explicit Descriptors(int limit) : limit_(limit) {}
  int kept() const;

  int limit_;
};

}  // namespace hone
