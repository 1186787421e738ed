// The subcommands. main.cc fills in their flags; results go to stdout, and messages to stderr.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "src/base/status.h"
#include "src/graph/tensor_type.h"

namespace hone::cli {

// Each subcommand reads the flags that it registers.
struct Flags {
  absl::Time start = absl::Now();
  std::vector<std::string> models;
  std::map<std::string, Shape> shapes;
  std::string cpus = "native";
  int threads = 1;
  std::optional<std::string> db;
  bool json = false;

  bool graph = false;

  std::optional<absl::Duration> budget;
  std::optional<int64_t> trials;
  std::string search = "model";
  uint64_t seed = 0;

  std::string log_path() const { return db.value_or("hone.db"); }
};

absl::Status Inspect(const Flags& flags);
absl::Status Tune(const Flags& flags);

// The hidden subcommand that makes hone a measuring child.
inline constexpr const char* kTrialChildCommand = "internal-trial-child";
int TrialChild();

}  // namespace hone::cli
