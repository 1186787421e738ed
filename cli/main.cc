// The command line. CLI11 is slow to compile, so all flags are declared here, and the subcommands see a plain struct.
#include <cstdio>
#include <new>

#include "CLI/CLI.hpp"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/values.h"

namespace hone::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kMaxThreads = 256;

// CLI11 takes a bad value as an exception.
template <typename T>
T OrUsageError(const char* flag, const absl::StatusOr<T>& parsed) {
  if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
  return *parsed;
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "hone " HONE_VERSION);
    AddInspect();
    AddTune();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongUsage;
    }
    absl::Status status = RunChosen();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      status.Update(absl::UnavailableError("cannot write to standard output"));
    if (status.ok()) return 0;
    Error(std::string(status.message()));
    return kFailed;
  }

 private:
  absl::Status RunChosen() const {
    try {
      return chosen_(flags_);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory: the model is too large for this machine");
    }
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& description,
                absl::Status (*run)(const Flags&)) {
    CLI::App& command = *parent.add_subcommand(name, description);
    command.callback([this, run] { chosen_ = run; });
    command.add_flag("--json", flags_.json, "Print one JSON object");
    return command;
  }

  CLI::Option& AddModel(CLI::App& command) {
    const auto add_shapes = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const auto [name, shape] = OrUsageError("--shape", ParseShapeFlag(text));
        flags_.shapes[name] = shape;
      }
    };
    command
        .add_option_function<std::vector<std::string>>("--shape", add_shapes,
                                                       "The shape of an input whose size the file leaves open")
        ->type_name("NAME=1x224x224x3")
        ->allow_extra_args(false);
    return *command.add_option("model", flags_.models, "A TFLite or ONNX file")->type_name("FILE");
  }

  void AddOneModel(CLI::App& command) { AddModel(command).required()->expected(1)->allow_extra_args(false); }

  void AddCpu(CLI::App& command) {
    command.add_option("--cpu", flags_.cpus, "native (the default), generic, or LLVM's name for a CPU")
        ->type_name("NAME[,NAME]")
        ->multi_option_policy(CLI::MultiOptionPolicy::Join)
        ->delimiter(',');
  }

  void AddThreads(CLI::App& command) {
    command.add_option("--threads", flags_.threads, "Threads that run the model (default 1)")
        ->check(CLI::Range(1, kMaxThreads));
  }

  CLI::Option* AddDb(CLI::App& command) {
    return command.add_option("--db", flags_.db, "The tuning log (default hone.db)")->type_name("FILE");
  }

  void AddInspect() {
    CLI::App& command =
        Add(app_, "inspect", "Show a model's inputs, outputs and tasks, and its float and unsupported nodes", Inspect);
    AddOneModel(command);
    AddCpu(command);
    command.add_flag("--graph", flags_.graph, "Also list the nodes after all passes");
  }

  void AddTune() {
    CLI::App& command = Add(app_, "tune", "Find the fastest schedules on this machine, and log them", Tune);
    AddModel(command).required();
    const auto set_budget = [this](const std::string& text) {
      flags_.budget = OrUsageError("--budget", ParseBudget(text));
    };
    command
        .add_option_function<std::string>("--budget", set_budget,
                                          "Time for the whole job (default 90s, or no limit with --trials)")
        ->type_name("TIME");
    command.add_option("--trials", flags_.trials, "Candidates to try over the whole job")
        ->check(CLI::Range(0, INT32_MAX));
    command.add_option("--search", flags_.search, "What picks candidates (default model)")
        ->check(CLI::IsMember({"model", "random"}));
    command.add_option("--seed", flags_.seed, "Seeds the search (default 0)");
    AddCpu(command);
    AddThreads(command);
    AddDb(command);
  }

  Flags flags_;
  CLI::App app_{"hone tunes quantized neural networks for each CPU, and builds them into C libraries.", "hone"};
  absl::Status (*chosen_)(const Flags&) = nullptr;
};

}  // namespace
}  // namespace hone::cli

int main(int argc,
         char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in declaring the flags would throw.
  if (argc == 2 && std::string(argv[1]) == hone::cli::kTrialChildCommand) return hone::cli::TrialChild();
  return hone::cli::CommandLine().Run(argc, argv);
}
