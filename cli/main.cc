// The command line. CLI11 is slow to compile, so all flags are declared here, and the subcommands see a plain struct.
#include <cstdio>
#include <new>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/events.h"
#include "cli/last_resort.h"
#include "cli/open_batch.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/values.h"
#include "src/base/text.h"
#include "src/kernels/cpu/core_kinds.h"
#include "src/runtime/pool.h"

namespace hone::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

// CLI11 takes a bad value as an exception.
template <typename T>
T OrUsageError(const char* flag, const absl::StatusOr<T>& parsed) {
  if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
  return *parsed;
}

std::string DescribeUsageError(const CLI::App* command, const CLI::Error& error) {
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  if (command->get_require_subcommand_min() == 0) return CLI::FailureMessage::simple(command, error);
  const std::vector<std::string> unknown = command->remaining();
  return (unknown.empty() ? "" : "There is no command '" + unknown.front() + "'.\n\n") + command->help();
}

constexpr const char* kThreadsHelp = "Threads that run the model (default 1); all is one for each core";

std::string CountOfThreads(std::string word) { return word == "all" ? absl::StrCat(UsableCores()) : std::move(word); }

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.failure_message(DescribeUsageError);
    app_.set_version_flag("--version", "hone " HONE_VERSION);
    AddInspect();
    AddQuantize();
    AddTune();
    AddCapacity();
    AddBuild();
    AddRun();
    AddBench();
    AddCompare();
    AddLog();
    AddReport();
    AddServe();
    AddWorker();
    AddJobs();
    AddOpen();
  }

  int Main(int argc, char** argv) {
    if (argc > 1 && std::string(argv[1]) == kCompletionCommand) {
      for (const std::string& word : Complete(app_, {argv + 2, argv + argc})) Print(word + "\n");
      return 0;
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0 || !HasEventListener()) return app_.exit(error) == 0 ? 0 : kWrongUsage;
      SendError("usage", error.what());
      return kWrongUsage;
    }
    absl::Status status = RunChosen();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      status.Update(absl::UnavailableError("cannot write to standard output"));
    if (status.ok()) return 0;
    Error(status);
    return kFailed;
  }

 private:
  absl::Status RunChosen() const {
    try {
      // A library that is in the cache is found without trying any batch.
      return flags_.batch_is_automatic && chosen_ != Open ? RunWithWidestBatch(chosen_, flags_) : chosen_(flags_);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError(kOutOfMemory);
    }
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& description,
                absl::Status (*run)(const Flags&)) {
    CLI::App& command = *parent.add_subcommand(name, description);
    command.callback([this, run, &command] {
      const auto given = [&](const char* flag) {
        return command.get_option_no_throw(flag) != nullptr && command.count(flag) > 0;
      };
      if (chosen_ == nullptr) chosen_ = run;  // A subcommand has been first.
      if (run == Run && !given("--output-dir") && !given("--expect")) throw CLI::RequiredError("--output-dir");
      flags_.cpus_given = given("--cpu");
      flags_.threads_given = given("--threads");
      // Samples are of traffic whose sizes vary, so they open the model as a session does.
      if (run == Tune && given("--input") && !given("--open")) open_ = "auto";
      if (run == Capacity && !given("--open")) open_ = "auto";
      flags_.sizes.any_size = !open_.empty();
      if (open_ == "auto" && !given("--max-batch")) flags_.batch_is_automatic = true;
    });
    command.add_flag("--json", flags_.json, "Print one JSON object");
    return command;
  }

  // Adds a flag whose values each give the sizes of one name.
  template <typename Sizes, typename Parse>
  static void AddSizes(CLI::App& command, const char* flag, std::map<std::string, Sizes>& by_name, Parse parse,
                       const char* type, const char* help) {
    const auto add = [flag, &by_name, parse](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const auto [name, sizes] = OrUsageError(flag, parse(text));
        if (!by_name.insert_or_assign(name, sizes).second)
          Notice(absl::StrCat(flag, " gives the same sizes twice, and the later one is used: ", Printable(text)));
      }
    };
    command.add_option_function<std::vector<std::string>>(flag, add, help)->type_name(type)->allow_extra_args(false);
  }

  CLI::Option& AddModel(CLI::App& command) {
    AddSizes(command, "--dim", flags_.sizes.dims, ParseDimFlag, "NAME=N|MIN..MAX|A,B,C|any",
             "The sizes of an axis that the file leaves open, by its name there");
    AddSizes(command, "--shape", flags_.sizes.shapes, ParseShapeFlag, "[NAME=]1x224x224x3",
             "The shape of an input; each size may be a range or a list, as for --dim");
    command.add_option("--signature", flags_.sizes.signature, "Of a TFLite file: the graph to take, and its names")
        ->type_name("KEY");
    const auto set_batch = [this](const std::string& text) {
      flags_.batch_is_automatic = text == "auto";
      flags_.sizes.most_batch =
          flags_.batch_is_automatic ? driver::kAutomaticBatch : OrUsageError("--max-batch", ParseMostBatch(text));
    };
    command
        .add_option_function<std::string>(
            "--max-batch", set_batch,
            "Leave an unknown batch open up to this size (default 1); auto is 32 if the model takes that, or else 1")
        ->type_name("N|auto");
    command
        .add_option("--open", open_,
                    "Leave every unknown size open; auto limits the batch if the model needs that, as a session does")
        ->type_name("all|auto")
        ->transform(CLI::IsMember({"all", "auto"}, CLI::ignore_case).description(""));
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
    command.add_option("--threads", flags_.threads, kThreadsHelp)
        ->transform(CountOfThreads)
        ->check(CLI::Range(1, runtime::kMaxThreads));
  }

  void AddDb(CLI::App& command) {
    command.add_option("--db", flags_.db, "The tuning log (default hone.db)")->type_name("FILE");
  }

  template <typename Value, typename Parse>
  static CLI::Option& AddParsed(CLI::App& command, const char* flag, Value& value, Parse parse, const char* type,
                                const std::string& help) {
    const auto set = [flag, &value, parse](const std::string& text) { value = OrUsageError(flag, parse(text)); };
    return *command.add_option_function<std::string>(flag, set, help)->type_name(type);
  }

  static CLI::Option& AddFile(CLI::App& command, const char* flag, std::optional<std::string>& file, const char* help) {
    return *command.add_option(flag, file, help)->type_name("FILE")->group("Access");
  }

  // Call this after the flags that --server replaces.
  CLI::Option& AddServer(CLI::App& command, const std::string& help) {
    CLI::Option& server = AddParsed(command, "--server", flags_.server, ParseAddress, "HOST:PORT", help);
    for (const char* flag : {"--db", "--lock"}) {
      if (CLI::Option* replaced = command.get_option_no_throw(flag)) server.excludes(replaced);
    }
    AddFile(command, "--token-file", flags_.token_file,
            "Holds the token that the server wants (default $HONE_TOKEN_FILE)");
    AddFile(command, "--tls-ca", flags_.tls_ca,
            "Use TLS, and trust this authority instead of the system's (default $HONE_TLS_CA)");
    AddFile(command, "--tls-cert", flags_.tls_cert,
            "This client's certificate, for mutual TLS (default $HONE_TLS_CERT)");
    AddFile(command, "--tls-key", flags_.tls_key, "Its key (default $HONE_TLS_KEY)");
    command.add_flag("--insecure", flags_.insecure, "Use no TLS, though the server is not on loopback")
        ->group("Access")
        ->excludes("--tls-ca", "--tls-cert");
    return server;
  }

  void AddServe() {
    CLI::App& command =
        Add(app_, "serve", "Run a farm's server, which takes jobs, steers workers and owns the log", Serve);
    AddParsed(command, "--listen", flags_.listen, ParseAddress, "HOST:PORT",
              absl::StrCat("For gRPC (default ", kDefaultFarmAddress, ")"));
    AddParsed(command, "--http", flags_.http, ParseAddress, "HOST:PORT",
              "Serve the dashboard, /metrics and /healthz here");
    AddDb(command);
    command.add_option("--max-upload", flags_.max_upload_mib, "For all the files of a job (default 1024)")
        ->type_name("MIB")
        ->check(CLI::Range(1, 1 << 20));
    AddParsed(command, "--lease", flags_.lease, ParseLease, "TIME",
              "A worker that is silent this long loses its work (default 15s)");
    AddFile(command, "--token-file", flags_.token_file, "Holds the token that clients must give");
    AddFile(command, "--worker-token-file", flags_.worker_token_file, "Holds a token that can only take work");
    AddFile(command, "--tls-cert", flags_.tls_cert, "The server's certificate");
    AddFile(command, "--tls-key", flags_.tls_key, "Its key");
    AddFile(command, "--tls-client-ca", flags_.tls_ca, "Admit only clients with a certificate from this authority");
    command.add_flag("--insecure", flags_.insecure, "Listen beyond loopback without TLS and a token")->group("Access");
  }

  void AddWorker() {
    CLI::App& command = Add(app_, "worker", "Measure on this machine for a farm's server", Work);
    AddCpu(command);
    AddThreads(command);
    command.get_option("--threads")->description("Cores to hold, and so the most threads that it can time (default 1)");
    command.add_option("--name", flags_.worker_name, "What the server calls it (default HOST-PID)")->type_name("NAME");
    AddParsed(command, "--exit-when-idle", flags_.exit_when_idle, ParseBudget, "TIME",
              "End once no job has needed it for this long");
    command.add_option("--alive-file", flags_.alive_file, "Touch this every few seconds, for a liveness probe")
        ->type_name("FILE");
    command.add_flag("--no-pin", flags_.no_pin, "Share cores with other workers");
    command.add_flag("--verbose", flags_.verbose, "Print the id of each result that the server has stored");
    AddServer(command, absl::StrCat("(default ", kDefaultFarmAddress, ")"));
  }

  void AddJobs() {
    CLI::App& jobs = Add(app_, "jobs", "Show a farm's jobs and workers", JobsList);
    AddServer(jobs, absl::StrCat("(default ", kDefaultFarmAddress, ")"));
    jobs.require_subcommand(0, 1)->fallthrough();
    const auto add = [&](const char* name, const char* help, absl::Status (*run)(const Flags&)) {
      return jobs.add_subcommand(name, help)->footer("It also takes the flags of `hone jobs`.")->callback([this, run] {
        chosen_ = run;
      });
    };
    add("list", "The same as no subcommand", JobsList);
    for (CLI::App* command : {add("watch", "Follow a job to its end, and print its results", JobsWatch),
                              add("cancel", "End a job; its results so far stay", JobsCancel)}) {
      command->add_option("job", flags_.job, "Its number")->required();
    }
  }

  void AddInspect() {
    CLI::App& command =
        Add(app_, "inspect", "Show a model's inputs, outputs and tasks, and its float and unsupported nodes", Inspect);
    AddBuildFlags(command);
    command.add_flag("--graph", flags_.graph, "Also list the nodes after all passes");
    CLI::Option* emit =
        command.add_option("--emit", flags_.emit, "Print instead the code that a build emits for a task")
            ->transform(CLI::IsMember({"llvm", "asm"}, CLI::ignore_case))
            ->excludes("--graph");
    command.add_option("--task", flags_.task, "That task: its key, or a layer's name")->type_name("KEY")->needs(emit);
    for (const char* flag : {"--threads", "--db", "--lock", "--max-extra-weights", "--server"})
      command.get_option(flag)->needs(emit);
  }

  void AddQuantize() {
    CLI::App& command = Add(app_, "quantize", "Turn a float model into an int8 ONNX file", Quantize);
    QuantizeFlags& q = flags_.quantize;
    const auto choice = [&](const char* flag, std::string& value, const std::vector<std::string>& values,
                            const std::string& help) {
      return command.add_option(flag, value, help + " (default " + value + ")")
          ->transform(CLI::IsMember(values, CLI::ignore_case));
    };
    AddOneModel(command);
    command.add_option("-o,--output", flags_.output, "The file to write")->type_name("OUT.onnx")->required();
    command.add_option("--data", q.data, "Typical inputs: an .npy or .npz file, or a folder of those or of pictures")
        ->type_name("PATH");
    command.add_option("--samples", q.samples, "Use only the first N of them")
        ->type_name("N")
        ->check(CLI::Range(1, INT32_MAX));
    choice("--method", q.method, {"auto", "minmax", "percentile", "kl", "global", "dynamic", "weights"},
           "How the ranges of activations are found. Only auto searches for each layer's precision without a bound");
    command
        .add_option("--percentile", q.percentile, "The percentage of values that this method keeps (default 99.999)")
        ->check(CLI::Range(50.0, 100.0));
    command.add_option("--global-scale", q.global_scale, "The largest magnitude for that method (default 8)")
        ->check(CLI::Range(1e-9, 1e9));
    command.add_option("--activations", q.activations, "Their type, in every layer that is quantized")
        ->transform(CLI::IsMember({"uint8", "int8", "uint16", "int16"}, CLI::ignore_case));
    command.add_option("--weight-bits", q.weight_bits, "The width of the weights, likewise")
        ->transform(CLI::IsMember({"8", "4"}));
    command.add_option("--weight-block", q.weight_block, "Dense layers get a scale for each so many inputs")
        ->check(CLI::Range(2, 1 << 20));
    choice("--weights", q.weights, {"per-channel", "per-tensor"}, "What has a scale of its own");
    choice("--weight-scale", q.weight_scale, {"max", "power2"}, "From the largest weight, or the next power of two");
    command
        .add_option("--keep-float", q.keep_float, "Layers by number (0 is the first, -1 the last), or nodes by name")
        ->type_name("LAYER[,LAYER]")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_option("--test-data", q.test_data, "Report on these samples instead")->type_name("PATH");
    command.add_option("--labels", q.labels, "The class of each sample of the report, as .npy or text")
        ->type_name("FILE");
    command
        .add_option("--resize", q.resize,
                    "stretch (the default); crop the centre; or N: scale the shorter side to N, then crop")
        ->type_name("HOW")
        ->group("Samples");
    choice("--channel-order", q.channel_order, {"rgb", "bgr"}, "That the model wants of pictures")->group("Samples");
    for (const auto& [flag, values, help] :
         {std::tuple("--mean", &q.mean, "Is taken off each value; pixels are 0 to 255"),
          {"--std", &q.deviation, "Then divides it"}})
      command.add_option(flag, *values, help)
          ->type_name("X[,X,X]")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->group("Samples");
    AddPrecisionSearch(command);
  }

  void AddPrecisionSearch(CLI::App& command) {
    QuantizeFlags& q = flags_.quantize;
    const auto bound = [&](const char* flag, std::optional<double>& value, const char* type, const char* help) {
      return command.add_option(flag, value, help)->type_name(type)->group("Bound");
    };
    bound("--max-loss", q.max_loss, "POINTS", "Of accuracy, against the float model")->needs("--labels");
    bound("--min-agreement", q.min_agreement, "PERCENT", "Of the samples, whose best class stays the float model's");
    bound("--min-snr", q.min_snr, "DB", "Signal to noise, at each output");
    bound("--min-cosine", q.min_cosine, "X", "With the float model, at each output");
    // The Python package gives these two; see cli/scorer.h.
    CLI::Option* scorer = command.add_option("--score-folder", q.score_folder)->group("");
    command.add_option("--min-score", q.min_score)->group("")->needs(scorer);
    command.add_option("--html", q.html, "Also write a page with accuracy against time, and each layer's choice")
        ->type_name("FILE");
    AddParsed(command, "--budget", flags_.budget, ParseBudget, "TIME", "Leave work out to end in about this time");
    AddCpu(command);
    AddThreads(command);
    AddDb(command);
    AddServer(command, "Take the layers' times from this farm, and have it measure those that it lacks");
  }

  void AddTune() {
    CLI::App& command = Add(app_, "tune", "Find the fastest schedules, on this machine or a farm, and log them", Tune);
    AddModel(command).required();
    AddArrays(command, "--input", flags_.inputs,
              "Samples of real traffic, to tune at their median size and on values like theirs. Each .npz file, and "
              "each file in a "
              "folder, is one");
    AddParsed(command, "--budget", flags_.budget, ParseBudget, "TIME",
              "Time for the job; on a farm, for each CPU and thread count (default 90s, or no limit with --trials)");
    command.add_option("--trials", flags_.trials, "Candidates to try over the whole job")
        ->check(CLI::Range(0, INT32_MAX));
    command.add_option("--search", flags_.search, "What picks candidates (default model)")
        ->transform(CLI::IsMember({"model", "random"}, CLI::ignore_case));
    command.add_option("--seed", flags_.seed, "Seeds the search (default 0)");
    AddCpu(command);
    const auto set_threads = [this](const std::vector<int>& counts) {
      flags_.thread_counts = {counts.begin(), counts.end()};
    };
    command.add_option_function<std::vector<int>>("--threads", set_threads, kThreadsHelp)
        ->transform(CountOfThreads)
        ->type_name("N[,N]")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(1, runtime::kMaxThreads));
    AddDb(command);
    CLI::Option& server = AddServer(command, "Tune on this farm; without --cpu, for every kind of CPU that it has");
    command.add_flag("--no-model-timing", flags_.no_model_timing, "Do not end by building the model and timing it");
    CLI::Option* detach = command.add_flag("--detach", flags_.detach, "Only submit the job")->needs(&server);
    command.add_option("--lock", flags_.lock, "Tune the tasks that this lock file lacks, and add them to it")
        ->type_name("FILE")
        ->excludes(detach);
  }

  void AddCapacity() {
    CLI::App& command =
        Add(app_, "capacity", "Find how each machine runs the model fastest under load, and at what cost", Capacity);
    AddOneModel(command);
    AddParsed(command, "--latency", flags_.latency, ParseLatency, "TIME",
              "The bound on the 99th percentile of a run, such as 20ms (default none)");
    command.add_option("--prices", flags_.prices, "A CSV table of machines: name, cpu, cores, and price for an hour")
        ->type_name("FILE");
    AddArrays(command, "--input", flags_.inputs, "Samples of real traffic, to time at their median size");
    AddCpu(command);
    command.add_option("--cores", flags_.cores, "Load no more than this many (default all)")
        ->check(CLI::Range(1, runtime::kMaxThreads));
    AddDb(command);
    command.add_option("--lock", flags_.lock, "Take schedules from this lock file, and not from the log")
        ->type_name("FILE");
    CLI::Option& server = AddServer(command, "Measure on this farm; without --cpu, on every kind of CPU that it has");
    command.add_flag("--detach", flags_.detach, "Only submit the job")->needs(&server);
  }

  // What decides the code of a built model.
  void AddBuildFlags(CLI::App& command) {
    AddOneModel(command);
    AddCpu(command);
    AddThreads(command);
    AddDb(command);
    command.add_option("--lock", flags_.lock, "Take schedules from this lock file, and ignore the log")
        ->type_name("FILE");
    AddParsed(command, "--max-extra-weights", flags_.max_extra_weights, ParseSize, "SIZE",
              "What faster algorithms may add to the weights, for each CPU (default twice the file, at least 16MB)");
    AddServer(command, "Take schedules from this farm");
  }

  void AddBuild() {
    CLI::App& command = Add(app_, "build", "Build the model into a C library", Build);
    AddBuildFlags(command);
    command.add_option("--output-dir", flags_.output_dir, "Where the static library, the shared one and NAME.h go")
        ->type_name("DIR")
        ->required();
    command.add_option("--platform", flags_.platform, "The operating system that the library is for (default linux)")
        ->transform(CLI::IsMember({"linux", "macos", "windows"}, CLI::ignore_case));
    command.add_option("--name", flags_.name, "Names the files and starts every symbol (default model)")
        ->type_name("NAME");
    command.add_flag("--strict", flags_.strict, "Fail if a task has not been tuned for a CPU of --cpu");
    command.add_flag("--weights-file", flags_.weights_file,
                     "Put the weights in NAME.weights, and not in the library. Those near 2 GB or more always are");
    command.add_flag("--brief", flags_.brief, "Print the totals, and no table of tasks");
  }

  static CLI::Option& AddArrays(CLI::App& command, const char* flag, std::vector<std::string>& files,
                                const char* help) {
    return *command.add_option(flag, files, help)->type_name("[NAME=]X.npy|X.npz");
  }

  void AddRun() {
    CLI::App& command = Add(app_, "run", "Build the model and run it on .npy or .npz files", Run);
    AddBuildFlags(command);
    AddArrays(command, "--input", flags_.inputs, "An array for each input, by name or in the model's order");
    CLI::Option& expect = AddArrays(command, "--expect", flags_.expected, "Fail unless the outputs are these");
    command
        .add_option("--atol", flags_.absolute_tolerance, "How far a value may be from the expected one (default 1e-5)")
        ->check(CLI::NonNegativeNumber)
        ->needs(&expect);
    command.add_option("--rtol", flags_.relative_tolerance, "And besides, for floats, what share of it (default 1e-5)")
        ->check(CLI::NonNegativeNumber)
        ->needs(&expect);
    command.add_option("--output-dir", flags_.output_dir, "Where output_0.npy and so on go; needed without --expect")
        ->type_name("DIR");
    command.add_flag("--reference", flags_.reference, "Use the scalar interpreter");
    command.add_option("--seed", flags_.noise_seed, "Of random operators; without it, each run draws other noise");
  }

  // The Python package's own `hone` command takes this one before it gets here.
  void AddCompare() {
    const auto explain = [](const Flags&) -> absl::Status {
      return absl::FailedPreconditionError(
          "`hone compare` runs the other runtimes through Python. Install hone's wheel beside them, and run "
          "`python -m hone compare`");
    };
    Add(app_, "compare", "Check and time the model against onnxruntime, LiteRT and OpenVINO", explain).prefix_command();
  }

  // It is for the Python package and the provider, and in no group of the help.
  void AddOpen() {
    CLI::App& command = *Add(app_, "internal-open", "", Open).group("");
    AddBuildFlags(command);
    command.add_option("--send-to", flags_.send_to)->required();
    command.add_flag("--in-parts", flags_.in_parts);
    command.add_flag("--scraps", flags_.scraps);
  }

  void AddBench() {
    CLI::App& command = Add(app_, "bench", "Build the model and time it", Bench);
    AddBuildFlags(command);
    AddArrays(command, "--input", flags_.inputs, "An array for each input (default: random values)");
    command.add_flag("--profile", flags_.profile, "Also give the time of each kind of operator");
    command.add_flag("--layers", flags_.layers, "The same, and the time of each layer");
  }

  void AddReport() {
    CLI::App& command = Add(app_, "report", "Write the dashboard of a log as one HTML file", Report);
    command.add_option("-o,--output", flags_.output, "The file to write")->type_name("FILE")->required();
    AddDb(command);
  }

  void AddLog() {
    CLI::App& log = *app_.add_subcommand("log", "Look into the tuning log, and look after it")->require_subcommand(1);
    CLI::App& list = Add(log, "list", "Show the best schedules", LogList);
    CLI::App& lock = Add(log, "export", "Write the best schedules as a lock file", LogExport);
    lock.add_option("-o,--output", flags_.output,
                    "Add them to this lock file, whose other lines stay, instead of printing them")
        ->type_name("FILE");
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
    prune.add_flag("--stale", flags_.stale, "Also drop all trials and best schedules of older code generators");
    CLI::App& retry = Add(log, "retry", "Drop the trials that failed, so that tuning may try them again", LogRetry);
    for (CLI::App* command : {&list, &lock, &import, &merge, &prune, &retry}) AddDb(*command);
    AddServer(lock, "From this farm's log");
  }

  Flags flags_;
  std::string open_;
  CLI::App app_{"hone tunes quantized neural networks for each CPU, and builds them into C libraries.", "hone"};
  absl::Status (*chosen_)(const Flags&) = nullptr;
};

}  // namespace
}  // namespace hone::cli

// NOLINTNEXTLINE(bugprone-exception-escape): the last resort reports it.
int main(int argc, char** argv) {
  const bool runs_trials = argc == 2 && std::string(argv[1]) == hone::cli::kTrialChildCommand;
  const bool extracts = argc == 3 && std::string(argv[1]) == hone::cli::kExtractionChildCommand;
  hone::cli::InstallLastResort(/*is_child=*/runs_trials || extracts);
  if (runs_trials) return hone::cli::TrialChild();
  if (extracts) return hone::cli::ExtractionChild(argv[2]);
  hone::cli::OpenEvents();
  return hone::cli::CommandLine().Main(argc, argv);
}
