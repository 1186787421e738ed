// The child works in the model's folder. It reads an ExtractionRequest on its standard input, and writes ModelTasks to
// its standard output.
#include "server/extraction.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "src/base/files.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/kernels/target/target.h"
#include "src/records/wire_sizes.h"
#include "tuner/capacity/load_outline.h"
#include "tuner/models/model_timing.h"
#include "tuner/models/tunable.h"

namespace hone {
namespace {

constexpr absl::Duration kTimeLimit = absl::Minutes(2);
constexpr int64_t kMemoryLimit = int64_t{6} << 30;
constexpr int64_t kMaxTasksBytes = 64 << 20;

void AddStructure(const ImportedModel& model, v1::ModelTasks& tasks) {
  if (!CheckAllSupported(model.graph()).ok()) return;  // It has a notice already.
  const absl::StatusOr<ModelOutline> outline = OutlineModel(model);
  if (!outline.ok())
    return tasks.add_notices(absl::StrCat(tasks.name(), " will not be timed as a whole: ", outline.status().message()));
  *tasks.mutable_structure() = outline->structure;
  tasks.mutable_node_names()->Assign(outline->node_names.begin(), outline->node_names.end());
}

absl::Status AddLoadOutline(const ImportedModel& model, v1::ModelTasks& tasks) {
  HONE_ASSIGN_OR_RETURN(const LoadOutline outline, OutlineForLoad(model));
  *tasks.mutable_structure() = outline.structure;
  *tasks.mutable_load_sizes() = outline.sizes;
  if (outline.notice) tasks.add_notices(Printable(*outline.notice));
  return absl::OkStatus();
}

absl::StatusOr<v1::ModelTasks> Extract(const std::string& name, const v1::ExtractionRequest& request) {
  const bool tunes = !request.options().has_capacity();
  ImportOptions options = {.allow_other_shapes = request.is_among_others(), .with_parts = tunes};
  HONE_ASSIGN_OR_RETURN(options.sizes, ReadSizes(request.options()));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, ImportModelFile(name, options));
  v1::ModelTasks tasks;
  for (const std::string& notice : model.notices) tasks.add_notices(Printable(notice));
  for (const Architecture architecture : {Architecture::kX86, Architecture::kArm}) {
    const DType activations = PortableTarget(architecture).activations();
    HONE_ASSIGN_OR_RETURN(const TunableModel tunable,
                          tunes ? FindTunableTasks(model, name, activations) : ListTasks(model, name, activations));
    tasks.set_name(tunable.name);
    tasks.set_sha256(tunable.sha256);
    tasks.set_inputs(tunable.inputs);
    if (tunable.notice && architecture == Architecture::kX86) tasks.add_notices(Printable(*tunable.notice));
    for (const TaskUses& found : tunable.tasks) {
      v1::ModelTasks::Uses& uses = architecture == Architecture::kX86 ? *tasks.add_x86() : *tasks.add_arm();
      uses.set_key(found.key);
      uses.set_values(ToString(found.values));
      for (const std::string& layer : found.layers) uses.add_layers(Printable(layer));
      uses.mutable_positions()->Add(found.positions.begin(), found.positions.end());
    }
  }
  if (!tunes) HONE_RETURN_IF_ERROR(WithContext(AddLoadOutline(model, tasks), name));
  if (tunes && !request.options().no_model_timing()) AddStructure(model, tasks);
  return tasks;
}

}  // namespace

absl::StatusOr<v1::ModelTasks> ExtractInChild(std::vector<std::string> command, const Upload::Model& model,
                                              const v1::JobOptions& options, bool among_others,
                                              const std::function<bool()>& cancelled) {
  v1::ExtractionRequest request;
  *request.mutable_options() = options;
  request.set_is_among_others(among_others);
  HONE_ASSIGN_OR_RETURN(const FileDescriptor input, MakeMemoryFile(request.SerializeAsString()));
  HONE_ASSIGN_OR_RETURN(const FileDescriptor output, MakeMemoryFile(""));
  lseek(input.get(), 0, SEEK_SET);
  command.push_back(std::filesystem::path(model.folder) / model.name);
  HONE_ASSIGN_OR_RETURN(const pid_t child, Spawn(std::move(command), {input.get(), output.get(), -1}));

  const absl::Time deadline = absl::Now() + kTimeLimit;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (absl::Now() > deadline || cancelled()) kill(child, SIGKILL);
    absl::SleepFor(absl::Milliseconds(5));
  }
  if (cancelled()) return absl::UnavailableError("the upload was broken off");
  if (WIFEXITED(status) && WEXITSTATUS(status) == kExitShortOfResources) {
    return absl::ResourceExhaustedError(absl::StrCat(
        Printable(model.name), ": the server has too little memory to read it. Give the server more, up to ",
        kMemoryLimit >> 30, " GiB, or tune this model without --server"));
  }
  if (status != 0) {
    return Invalid(Printable(model.name), ": the server's reader ",
                   absl::Now() > deadline ? "took more than " + absl::FormatDuration(kTimeLimit)
                   : WIFSIGNALED(status)
                       ? absl::StrCat("died (", strsignal(WTERMSIG(status)), "), perhaps for lack of memory")
                       : "failed",
                   ". See what `hone inspect` says of the file");
  }
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(output.Path(), kMaxTasksBytes));
  v1::ModelTasks tasks;
  if (!tasks.ParseFromString(bytes)) return absl::InternalError("the server's reader gave no answer");
  if (!tasks.refusal().empty()) return Invalid(tasks.refusal());
  return tasks;
}

int ExtractAsChild(const std::filesystem::path& model) {
  BehaveAsChild(/*descriptors=*/STDERR_FILENO + 1, kMemoryLimit);
  if (chdir(model.parent_path().c_str()) != 0) return 1;
  v1::ExtractionRequest request;
  if (!request.ParseFromFileDescriptor(STDIN_FILENO)) return 1;
  const absl::StatusOr<v1::ModelTasks> tasks = Extract(model.filename(), request);
  v1::ModelTasks refusal;
  refusal.set_refusal(absl::StrJoin(absl::StrSplit(tasks.status().message(), '\n'), "\n",
                                    [](std::string* out, absl::string_view line) { *out += Printable(line); }));
  return tasks.value_or(refusal).SerializeToFileDescriptor(STDOUT_FILENO) ? 0 : 1;
}

}  // namespace hone
