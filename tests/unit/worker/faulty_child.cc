// A measuring child whose code generator has a fault for each value of `prefetch`.
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "src/base/process.h"
#include "worker/trial/trial_child.h"

namespace hone {
namespace {

KernelCode MakeFaultyKernel(const KernelSpec& spec) {
  KernelCode code = MakeKernel(spec);
  const uint32_t fault = spec.plan().schedule.prefetch();
  if (fault == 1) {
    std::fputs("LLVM ERROR: Cannot select\n", stderr);
    std::abort();
  }
  if (fault == 3) std::raise(SIGKILL);  // As the kernel does when memory runs out.
  if (fault == 4) std::_Exit(kExitShortOfResources);
  static int kernels = 0;
  if (fault == 5 && kernels > 0) std::abort();  // As if an earlier kernel had done some damage.
  ++kernels;
  const int64_t output_bytes = OutputHeight(spec.task()) * OutputWidth(spec.task()) * spec.task().output_channels();
  code.emit = [=, sound = code.emit](VectorBuilder& v, const KernelArguments& arguments) {
    sound(v, arguments);
    const Pointer output = arguments.operands[kConvOutput];
    const auto change = [&](Pointer byte) {
      v.Store(byte, v.Add(v.Load(byte, DType::kUInt8, 1), v.Splat(DType::kUInt8, 1, 1)));
    };
    if (fault == 512) change(output + output_bytes);
    if (fault == 1536) v.For(INT64_MAX, [&](Index i) { change(output + i % 7); });
    if (fault == 4096) change(output + output_bytes / 2);
    if (fault == 2) change(output + -1);
  };
  return code;
}

}  // namespace
}  // namespace hone

int main() { return hone::ServeTrials(hone::MakeFaultyKernel); }
