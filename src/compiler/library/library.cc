#include "src/compiler/library/library.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/compiler/library/header.h"
#include "src/compiler/library/variants.h"
#include "src/model/passes/passes.h"

namespace hone {
namespace {

// Code reaches its data by 32-bit offsets, and Windows loads no program or DLL of more than 1,904 MiB. Each bound
// leaves room for code.
int64_t MostBytesInside(Platform platform) {
  constexpr int64_t kMib = 1 << 20;
  return (platform == Platform::kWindows ? 1792 : 1984) * kMib;
}

// On Windows, a file of such a name is a device, whatever its extension.
bool IsDeviceOfWindows(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower.size() == 4 && absl::ascii_isdigit(lower.back()))
    return lower.starts_with("com") || lower.starts_with("lpt");
  return lower == "aux" || lower == "con" || lower == "nul" || lower == "prn";
}

absl::Status CheckName(const std::string& name, Platform platform) {
  if (platform == Platform::kWindows && IsDeviceOfWindows(name))
    return Invalid("Windows keeps the name '", name, "' for a device, so no file can have it; give another --name");
  const bool valid = !name.empty() && !absl::ascii_isdigit(name[0]) &&
                     std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  if (valid) return absl::OkStatus();
  return Invalid("the name '", Printable(name),
                 "' is not a C identifier; use letters, digits and underscores, and no digit first");
}

absl::StatusOr<std::vector<Target>> Variants(std::vector<Target> targets) {
  const Target portable = OnPlatform(PortableTarget(targets.front().architecture()), targets.front().platform);
  for (const Target& target : targets) {
    HONE_CHECK(target.platform == portable.platform);
    if (target.platform == Platform::kWindows && target.architecture() != Architecture::kX86)
      return Invalid("libraries for Windows are for x86-64, and ", target.name, " is AArch64; give --cpu another CPU");
    if (target.architecture() == portable.architecture()) continue;
    return Invalid("one library cannot serve both ", targets.front().name, " and ", target.name,
                   "; build once for x86-64 and once for AArch64");
  }
  if (targets.size() > 1 && std::ranges::count(targets, portable.name, &Target::name) == 0) targets.push_back(portable);
  // Whether a program uses tiles is not known yet.
  std::ranges::stable_sort(targets, IsPreferred, WithoutTiles);
  return targets;
}

}  // namespace

absl::StatusOr<BuildPlan> PlanBuild(const SizedModel& imported, const ScheduleBook& book, const BuildOptions& options) {
  HONE_RETURN_IF_ERROR(CheckName(options.object.name, options.targets.front().platform));
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  HONE_ASSIGN_OR_RETURN(SizedModel optimized, OptimizeModel(imported, options.targets.front().activations()));
  return PlanOptimizedBuild(std::move(optimized), book, options);
}

absl::StatusOr<BuildPlan> PlanOptimizedBuild(SizedModel optimized, const ScheduleBook& book,
                                             const BuildOptions& options) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, Variants(options.targets));
  BuildPlan plan = {.model = std::move(optimized)};
  for (const Target& target : targets) {
    const VariantOptions variant = {target, options.object.threads, options.weight_room};
    HONE_ASSIGN_OR_RETURN(const TaskCalls calls, PlanTaskCalls(plan.model, book, variant));
    HONE_ASSIGN_OR_RETURN(Program program, MakeProgram(plan.model, calls, variant, plan.constants));
    plan.programs.push_back(std::move(program));
  }
  return plan;
}

absl::StatusOr<Library> CompileLibrary(BuildPlan& plan, const ObjectOptions& options) {
  const Description description = DescribeModel(plan.model);
  Library library = {.header = WriteHeader(description, plan.programs, options)};
  ObjectData data = {.messages = plan.constants.messages()};
  const Target& target = plan.programs.front().target;
  if (options.weights_outside || plan.constants.size() > MostBytesInside(target.platform)) {
    data.outside = library.weights.emplace(std::exchange(plan.constants, {})).header();
  } else {
    data.constants = absl::StrJoin(std::exchange(plan.constants, {}).pieces(), "");
  }
  HONE_ASSIGN_OR_RETURN(const ObjectFile object, CompileObject(description, plan.programs, std::move(data), options));
  HONE_ASSIGN_OR_RETURN(library.files, PackageObject(object, options.name, target));
  return library;
}

}  // namespace hone
