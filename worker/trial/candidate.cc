#include "worker/trial/candidate.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "src/kernels/families/families.h"
#include "src/kernels/layers/peak_probe.h"
#include "src/kernels/schedule/threads.h"

namespace hone {
namespace {

constexpr int64_t kMaxCopies = 32;

template <typename Work>
double Microseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

absl::StatusOr<LoadedKernel> LoadedKernel::Compile(const KernelCode& code, const Target& target) {
  Module module(target.architecture());
  module.AddKernel("kernel", target, code);
  HONE_ASSIGN_OR_RETURN(const std::string object, module.CompileToObject());
  HONE_ASSIGN_OR_RETURN(const std::string bytes, LinkSharedLibrary(object, "kernel.so", Imports::kNone));
  HONE_ASSIGN_OR_RETURN(LoadedLibrary library, LoadedLibrary::Load(bytes));
  const auto function = library.Find<runtime::Kernel>("kernel");
  return LoadedKernel{std::move(library), function};
}

absl::StatusOr<std::shared_ptr<Candidate>> Candidate::Compile(std::shared_ptr<Fixture> fixture, const Target& target,
                                                              const Schedule& schedule, const Options& options) {
  const Task task = TaskOf(fixture->layer());
  HONE_ASSIGN_OR_RETURN(const PlanPtr plan, MakePlan(task, *target.isa, schedule));
  const View input = options.input_view.value_or(plan->WantedInputView(task).value_or(View()));
  HONE_ASSIGN_OR_RETURN(const KernelSpec spec,
                        MakeKernelSpec(task, *target.isa, schedule, fixture->values(), fixture->ViewsWith(input)));
  const KernelCode code = options.make_kernel(spec);
  auto candidate = std::make_shared<Candidate>();
  candidate->spec_ = spec;
  HONE_ASSIGN_OR_RETURN(candidate->kernel_, LoadedKernel::Compile(code, target));
  candidate->units_ = code.units.known_value();
  candidate->parts_ =
      static_cast<int>(std::min<int64_t>(UsefulThreads(spec.task(), options.threads), candidate->units_));
  candidate->pool_ = options.pool;
  candidate->neighbours_threads_ = UsefulThreads(spec.task(), options.threads);
  HONE_ASSIGN_OR_RETURN(candidate->scratch_, GuardedBuffer::Make(candidate->parts_ * code.scratch_bytes.known_value()));
  HONE_RETURN_IF_ERROR(candidate->UseFixture(std::move(fixture)));
  return candidate;
}

absl::Status Candidate::UseFixture(std::shared_ptr<Fixture> fixture) {
  HONE_ASSIGN_OR_RETURN(input_, fixture->InputIn(spec().identity().views.input));
  if (neighbours_threads_ > 1) {
    HONE_ASSIGN_OR_RETURN(own_input_, GuardedBuffer::Make(std::ssize(input_.bytes())));
    std::ranges::copy(input_.bytes(), own_input_.data());
  }
  const std::string packed = PackWeights(fixture->layer(), spec());
  HONE_ASSIGN_OR_RETURN(weights_, GuardedBuffer::Make(RoundUp(std::ssize(packed), kAlignment)));
  std::ranges::copy(packed, weights_.data());
  weights_.MakeReadOnly();
  copies_ = weights_.data();
  fixture_ = std::move(fixture);
  return absl::OkStatus();
}

void Candidate::Run(const GuardedBuffer& input) {
  const std::array<void*, 4> operands = {input.data(), copies_ + next_copy_ * std::ssize(weights_.bytes()),
                                         fixture_->output().data(), fixture_->residual().data()};
  runtime::hone_call_kernel(kernel_.function, operands.data(), units_, parts_, scratch_.data(),
                            std::ssize(scratch_.bytes()) / parts_, runtime::hone_pool_parallel_for, pool_);
  if (++next_copy_ == copy_count_) next_copy_ = 0;
}

void Candidate::RotateWeights(char* room, int64_t bytes) {
  const absl::string_view weights = weights_.bytes();
  copy_count_ = std::clamp<int64_t>(CeilDiv(bytes, std::ssize(weights)), 1, kMaxCopies);
  next_copy_ = 0;
  copies_ = copy_count_ == 1 ? weights_.data() : room;
  for (int64_t i = 0; copy_count_ > 1 && i < copy_count_; ++i)
    std::memcpy(room + i * weights.size(), weights.data(), weights.size());
}

absl::Status Candidate::Check() {
  fixture_->SpoilOutput();
  // So that it shows if the kernel counts on what it left there before.
  std::memset(scratch_.data(), -1, scratch_.bytes().size());
  Run(input_);
  return scratch_.Intact() ? fixture_->CheckOutput() : absl::DataLossError(kWroteOutside);
}

// In a model, each thread has just written its rows of the input, and is next to read its rows of the output. A
// schedule that shares the work out in another way must move those cache lines between cores. Run over and over on its
// own, it would find all of them in place.
void Candidate::StandInForNeighbours() {
  const auto touch_rows = [](void* argument, int thread) {
    const Candidate& self = *static_cast<const Candidate*>(argument);
    const auto for_each_line = [&](const GuardedBuffer& buffer, auto touch) {
      const int64_t lines = std::ssize(buffer.bytes()) / kAlignment;
      const int64_t end = lines * (thread + 1) / self.neighbours_threads_;
      for (int64_t line = lines * thread / self.neighbours_threads_; line < end; ++line)
        touch(buffer.data() + line * kAlignment);
    };
    for_each_line(self.fixture_->output(), [](const volatile char* byte) { [[maybe_unused]] const char read = *byte; });
    for_each_line(self.own_input_, [](volatile char* byte) { *byte = *byte; });
  };
  runtime::hone_pool_parallel_for(pool_, touch_rows, this, neighbours_threads_);
}

double Candidate::Time(int runs) {
  if (neighbours_threads_ == 1) {
    return Microseconds([&] {
             for (int i = 0; i < runs; ++i) Run(input_);
           }) /
           runs;
  }
  double total = 0;
  for (int i = 0; i < runs; ++i) {
    StandInForNeighbours();
    total += Microseconds([&] { Run(own_input_); });
  }
  return total / runs;
}

absl::StatusOr<double> MeasurePeak(const Target& target) {
  // A neighbour's spells on the tiles often last a few tenths of a second.
  const int samples = target.isa->has_tiles() ? 10'000 : 2500;
  constexpr int64_t kUnits = 20;
  constexpr double kMostMicroseconds = 4e5;  // Only an emulator is that slow.
  int64_t macs = 0;
  const KernelCode code = MakePeakProbe(*target.isa, macs);
  HONE_ASSIGN_OR_RETURN(const LoadedKernel kernel, LoadedKernel::Compile(code, target));
  HONE_ASSIGN_OR_RETURN(const GuardedBuffer scratch, GuardedBuffer::Make(code.scratch_bytes.known_value()));
  double fastest = std::numeric_limits<double>::infinity();
  double spent = 0;
  for (int i = 0; i < samples && spent < kMostMicroseconds; ++i) {
    const double us = Microseconds([&] { kernel.function(nullptr, scratch.data(), 0, kUnits); });
    fastest = std::min(fastest, us);
    spent += us;
  }
  return static_cast<double>(macs * kUnits) / fastest * 1e6;
}

absl::StatusOr<double> MeasureBandwidth(const Target& target, int threads) {
  constexpr int64_t kBytes = 512 << 20;  // Far more than a cache holds.
  constexpr int kSamples = 9;
  const KernelCode code = MakeReadProbe();
  HONE_ASSIGN_OR_RETURN(const LoadedKernel kernel, LoadedKernel::Compile(code, target));
  HONE_ASSIGN_OR_RETURN(const GuardedBuffer memory, GuardedBuffer::Make(kBytes));
  HONE_ASSIGN_OR_RETURN(const GuardedBuffer scratch, GuardedBuffer::Make(threads * kAlignment));
  std::memset(memory.data(), 1, kBytes);  // Until they are written, all its pages are one.
  const std::shared_ptr<runtime::Pool> pool(runtime::hone_pool_create(threads), runtime::hone_pool_destroy);
  void* const operand = memory.data();
  double fastest = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kSamples; ++i) {
    fastest =
        std::min(fastest, Microseconds([&] {
                   runtime::hone_call_kernel(kernel.function, &operand, kBytes / kReadProbeBytes, threads,
                                             scratch.data(), kAlignment, runtime::hone_pool_parallel_for, pool.get());
                 }));
  }
  return kBytes / fastest * 1e6;
}

}  // namespace hone
