// The command line. CLI11 is slow to compile, so all flags are declared here, and the subcommands see a plain struct.
#include <cstdio>
#include <new>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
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
    AddBuild();
    AddRun();
    AddBench();
    AddLog();
  }

  int Main(int argc, char** argv) {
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
    command.callback([this, run, &command] {
      const auto given = [&](const char* flag) {
        return command.get_option_no_throw(flag) != nullptr && command.count(flag) > 0;
      };
      chosen_ = run;
      flags_.cpus_given = given("--cpu");
      flags_.threads_given = given("--threads");
    });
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
    const auto set_cpus = [this](const std::vector<std::string>& names) { flags_.cpus = absl::StrJoin(names, ","); };
    command
        .add_option_function<std::vector<std::string>>("--cpu", set_cpus,
                                                       "native (the default), generic, or LLVM's name for a CPU")
        ->type_name("NAME[,NAME]")
        ->allow_extra_args(false);
  }

  void AddThreads(CLI::App& command) {
    command.add_option("--threads", flags_.threads, "Threads that run the model (default 1)")
        ->check(CLI::Range(1, kMaxThreads));
  }

  void AddDb(CLI::App& command) {
    command.add_option("--db", flags_.db, "The tuning log (default hone.db)")->type_name("FILE");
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

  // What decides the code of a built model.
  void AddBuildFlags(CLI::App& command) {
    AddOneModel(command);
    AddCpu(command);
    AddThreads(command);
    AddDb(command);
    command.add_option("--lock", flags_.lock, "Take schedules from this lock file, and ignore the log")
        ->type_name("FILE");
  }

  void AddOutputDir(CLI::App& command, const std::string& description) {
    command.add_option("--output-dir", flags_.output_dir, description)->type_name("DIR")->required();
  }

  void AddBuild() {
    CLI::App& command = Add(app_, "build", "Build the model into a C library", Build);
    AddBuildFlags(command);
    AddOutputDir(command, "Where libNAME.a, libNAME.so and NAME.h go");
    command.add_option("--name", flags_.name, "Names the files and starts every symbol (default model)")
        ->type_name("NAME");
    command.add_flag("--strict", flags_.strict, "Fail if an integer task has not been tuned for a CPU of --cpu");
  }

  void AddRun() {
    CLI::App& command = Add(app_, "run", "Build the model and run it on .npy files", Run);
    AddBuildFlags(command);
    command.add_option("--input", flags_.inputs, "One for each input, in the model's order")->type_name("X.npy");
    AddOutputDir(command, "Where output_0.npy and so on go");
    command.add_flag("--reference", flags_.reference, "Use the scalar interpreter");
  }

  void AddBench() {
    CLI::App& command = Add(app_, "bench", "Build the model and time it", Bench);
    AddBuildFlags(command);
    command.add_option("--input", flags_.inputs, "One for each input (default: random values)")->type_name("X.npy");
    command.add_flag("--profile", flags_.profile, "Also time each layer");
  }

  void AddLog() {
    CLI::App& log = *app_.add_subcommand("log", "Look into the tuning log, and look after it")->require_subcommand(1);
    CLI::App& list = Add(log, "list", "Show the best schedules", LogList);
    CLI::App& lock = Add(log, "export", "Write the best schedules as a lock file", LogExport);
    lock.add_option("-o,--output", flags_.output, "Instead of standard output")->type_name("FILE");
    for (CLI::App* command : {&list, &lock}) {
      AddModel(*command).description("Only the tasks of these models");
      AddCpu(*command);
      AddThreads(*command);
      command->get_option("--cpu")->description("Only these CPUs");
      command->get_option("--threads")->description("Only this thread count");
    }
    AddBuildFlags(Add(log, "lookup", "Print, as JSON, the schedule that a build would take for each task", LogLookup));
    CLI::App& import = Add(log, "import", "Add the schedules of lock files", LogImport);
    import.add_option("lock", flags_.files, "Lock files")->type_name("FILE")->required();
    CLI::App& merge = Add(log, "merge", "Add everything in other logs", LogMerge);
    merge.add_option("log", flags_.files, "Other logs, which stay as they are")->type_name("FILE")->required();
    CLI::App& prune = Add(log, "prune", "Drop trials to make the log small; best schedules stay", LogPrune);
    prune.add_option("--keep", flags_.keep, "Fastest trials to keep for each task and CPU (default 20)")
        ->check(CLI::Range(0, INT32_MAX));
    prune.add_flag("--stale", flags_.stale, "Also drop best schedules that an older code generator measured");
    for (CLI::App* command : {&list, &lock, &import, &merge, &prune}) AddDb(*command);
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
  return hone::cli::CommandLine().Main(argc, argv);
}
