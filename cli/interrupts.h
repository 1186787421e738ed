// While one of these lives, the first Ctrl-C or SIGTERM asks the command to wind up, and the second ends the process.
#pragma once

namespace hone::cli {

class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  static bool Happened();
};

}  // namespace hone::cli
