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

  std::string output_dir;
  std::string name = "model";
  std::optional<std::string> lock;
  bool strict = false;

  std::vector<std::string> inputs;
  bool reference = false;
  bool profile = false;

  // Of `hone log`, where --cpu and --threads select only if they are given.
  bool cpus_given = false;
  bool threads_given = false;
  std::vector<std::string> files;
  std::optional<std::string> output;
  int64_t keep = 20;
  bool stale = false;

  std::string log_path() const { return db.value_or("hone.db"); }
};

absl::Status Inspect(const Flags& flags);
absl::Status Tune(const Flags& flags);
absl::Status Build(const Flags& flags);
absl::Status Run(const Flags& flags);
absl::Status Bench(const Flags& flags);
absl::Status LogList(const Flags& flags);
absl::Status LogLookup(const Flags& flags);
absl::Status LogExport(const Flags& flags);
absl::Status LogImport(const Flags& flags);
absl::Status LogMerge(const Flags& flags);
absl::Status LogPrune(const Flags& flags);

// The hidden subcommand that makes hone a measuring child.
inline constexpr const char* kTrialChildCommand = "internal-trial-child";
int TrialChild();

}  // namespace hone::cli
