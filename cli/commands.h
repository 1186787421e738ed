// The subcommands. main.cc fills in their flags; results go to stdout, and messages to stderr.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "src/base/access.h"
#include "src/base/status.h"
#include "src/model/graph/open_axes.h"

namespace hone::cli {

struct QuantizeFlags {
  std::optional<std::string> data;
  std::optional<std::string> test_data;
  std::optional<std::string> labels;
  int64_t samples = INT64_MAX;
  std::string method = "auto";
  std::optional<double> percentile;
  std::optional<double> global_scale;
  std::optional<std::string> activations;
  std::string weights = "per-channel";
  std::string weight_scale = "max";
  std::optional<std::string> weight_bits;
  int64_t weight_block = 0;
  std::optional<double> max_loss;
  std::optional<double> min_agreement;
  std::optional<double> min_snr;
  std::optional<double> min_cosine;
  std::optional<double> min_score;
  std::optional<std::string> score_folder;
  std::optional<std::string> html;
  std::vector<std::string> keep_float;
  std::string resize = "stretch";
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  std::string channel_order = "rgb";
};

// Each subcommand reads the flags that it registers.
struct Flags {
  absl::Time start = absl::Now();
  std::vector<std::string> models;
  GivenSizes sizes;
  bool batch_is_automatic = false;  // If the model does not take `sizes`, smaller batches are tried.
  std::string cpus = "native";
  int threads = 1;
  std::optional<std::string> db;
  bool json = false;

  bool graph = false;
  std::optional<std::string> emit;
  std::optional<std::string> task;

  std::optional<absl::Duration> budget;
  std::optional<int64_t> trials;
  std::string search = "model";
  uint64_t seed = 0;
  std::set<int> thread_counts = {1};
  bool detach = false;
  bool no_model_timing = false;

  std::optional<absl::Duration> latency;
  std::optional<std::string> prices;
  int cores = 0;  // 0 is all.

  std::string output_dir;
  std::string name = "model";
  std::optional<std::string> lock;
  std::optional<std::string> platform;
  bool strict = false;
  bool brief = false;
  std::optional<int64_t> max_extra_weights;
  bool weights_file = false;

  int send_to = -1;
  bool in_parts = false;
  bool scraps = false;

  std::vector<std::string> inputs;
  std::vector<std::string> expected;
  double absolute_tolerance = 1e-5;
  double relative_tolerance = 1e-5;
  bool reference = false;
  std::optional<uint64_t> noise_seed;
  bool profile = false;
  bool layers = false;

  // For `hone log` and a farm, a missing --cpu or --threads means all.
  bool cpus_given = false;
  bool threads_given = false;

  std::vector<std::string> files;
  std::optional<std::string> output;
  int64_t keep = 20;
  bool stale = false;

  // Of the farm's commands. For `hone serve`, `tls_ca` vouches for clients.
  std::optional<Address> server;
  std::optional<std::string> token_file;
  std::optional<std::string> tls_ca;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  bool insecure = false;

  std::optional<Address> listen;
  std::optional<Address> http;
  std::optional<std::string> worker_token_file;
  int64_t max_upload_mib = 1024;
  absl::Duration lease = absl::Seconds(15);

  std::optional<std::string> worker_name;
  absl::Duration exit_when_idle = absl::InfiniteDuration();
  std::optional<std::string> alive_file;
  bool no_pin = false;
  bool verbose = false;

  int64_t job = 0;

  QuantizeFlags quantize;
};

absl::Status Inspect(const Flags& flags);
absl::Status Quantize(const Flags& flags);
absl::Status Tune(const Flags& flags);
absl::Status Capacity(const Flags& flags);
absl::Status Build(const Flags& flags);
absl::Status Open(const Flags& flags);
absl::Status Run(const Flags& flags);
absl::Status Bench(const Flags& flags);
absl::Status LogList(const Flags& flags);
absl::Status LogLookup(const Flags& flags);
absl::Status LogExport(const Flags& flags);
absl::Status LogImport(const Flags& flags);
absl::Status LogMerge(const Flags& flags);
absl::Status LogPrune(const Flags& flags);
absl::Status LogRetry(const Flags& flags);
absl::Status Report(const Flags& flags);
absl::Status Serve(const Flags& flags);
absl::Status Work(const Flags& flags);
absl::Status JobsList(const Flags& flags);
absl::Status JobsWatch(const Flags& flags);
absl::Status JobsCancel(const Flags& flags);

// The hidden subcommands that make hone its own child: one that measures, and one that reads an upload.
inline constexpr const char* kThisProgram = "/proc/self/exe";
inline constexpr const char* kTrialChildCommand = "internal-trial-child";
int TrialChild();
inline constexpr const char* kExtractionChildCommand = "internal-extraction-child";
int ExtractionChild(const std::string& model);

}  // namespace hone::cli
