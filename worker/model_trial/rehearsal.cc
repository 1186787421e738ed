#include "worker/model_trial/rehearsal.h"

#include <cstring>

#include "src/compiler/library/object.h"
#include "worker/model_trial/stopwatch.h"

namespace hone {

Rehearsal::Rehearsal(const SizedModel& model, const VariantOptions& options)
    : sizes_(model.UsualSizes()),
      maker_(model, options, pool_),
      threads_(runtime::hone_pool_create(options.threads), runtime::hone_pool_destroy),
      inputs_(RandomInputs(model.TypesAt(&Graph::inputs, sizes_))) {
  for (const Array& input : inputs_) input_data_.push_back(input.data());
  for (const TensorType& type : model.TypesAt(&Graph::outputs, sizes_)) outputs_.emplace_back(type);
  for (Array& output : outputs_) output_data_.push_back(output.data());
}

absl::Status Rehearsal::CompileNewKernels(const Program& program) {
  const std::span<const KernelCode> fresh = std::span(program.kernels).subspan(kernels_.size());
  if (fresh.empty()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const ObjectFile object, CompileKernels(fresh, program.target));
  HONE_ASSIGN_OR_RETURN(const std::string linked, LinkSharedLibrary({object.bytes, object.libc_stub}, "kernels.so"));
  HONE_ASSIGN_OR_RETURN(LoadedLibrary library, LoadedLibrary::Load(linked));
  for (size_t i = 0; i < fresh.size(); ++i)
    kernels_.push_back(library.Find<runtime::Kernel>(absl::StrCat("kernel_", i)));
  libraries_.push_back(std::move(library));
  return absl::OkStatus();
}

// Each constant starts on a new line, so the lines that have been copied never change.
void Rehearsal::CopyNewConstants() {
  const size_t copied = constants_.size();
  const size_t lines = CeilDiv(constant_bytes(), kAlignment);
  if (lines == copied) return;
  constants_.resize(lines);
  const absl::string_view fresh = pool_.bytes().substr(copied * kAlignment);
  std::memcpy(&constants_[copied], fresh.data(), fresh.size());
}

absl::StatusOr<Rehearsal::Take> Rehearsal::Prepare(const TaskCalls& task_calls) {
  HONE_ASSIGN_OR_RETURN(Program program, maker_.Make(task_calls));
  HONE_RETURN_IF_ERROR(CompileNewKernels(program));
  CopyNewConstants();
  const int64_t workspace_lines = CeilDiv(WorkspaceBytesAt(program, sizes_), kAlignment);
  if (workspace_lines > std::ssize(workspace_)) workspace_.resize(workspace_lines);
  state_ = program.first_state;
  std::vector<MadeCall> calls = CallsAt(program, sizes_);
  return Take{std::move(program), std::move(calls)};
}

void Rehearsal::Run(const Program& program, int64_t first_call, int64_t end_call) {
  const runtime::Variant variant = {.kernels = kernels_.data(),
                                    .routines = program.routines.data(),
                                    .steps = program.steps.data(),
                                    .calls = program.calls.data(),
                                    .operands = program.operands.data()};
  const runtime::Model model = {.variants = &variant,
                                .variant_count = 1,
                                .routine_count = std::ssize(program.routines),
                                .axis_count = std::ssize(sizes_),
                                .constants = reinterpret_cast<const char*>(constants_.data()),
                                .state_bytes = std::ssize(state_)};
  const int result = runtime::hone_run(&model, &variant, sizes_.data(), input_data_.data(), output_data_.data(),
                                       reinterpret_cast<char*>(workspace_.data()), state_.data(),
                                       runtime::hone_pool_parallel_for, threads_.get(), first_call, end_call);
  HONE_CHECK(result == runtime::kOk);
}

std::vector<Array> Rehearsal::Outputs(const Take& take) {
  state_ = take.program.first_state;
  // So that it shows if a call counts on what another take has left.
  std::memset(workspace_.data(), -1, workspace_.size() * sizeof(Line));
  for (Array& output : outputs_) std::memset(output.data(), -1, output.bytes().size());
  Run(take.program, 0, INT64_MAX);
  std::vector<Array> copies;
  for (const Array& output : outputs_) std::ranges::copy(output.bytes(), copies.emplace_back(output.type()).data());
  return copies;
}

double Rehearsal::TimeRun(const Take& take) {
  const Clock::time_point start = Clock::now();
  Run(take.program, 0, INT64_MAX);
  return MicrosecondsSince(start);
}

std::vector<double> Rehearsal::TimeCalls(const Take& take) {
  std::vector<double> times(take.calls.size());
  for (size_t i = 0; i < times.size(); ++i) {
    const Clock::time_point start = Clock::now();
    Run(take.program, take.calls[i].index, take.calls[i].index + 1);
    times[i] = MicrosecondsSince(start);
  }
  return times;
}

}  // namespace hone
