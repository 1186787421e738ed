//   for each band, for each member:
//     move the rows that are still needed to the top of its buffer;  run its own kernel on the units that are new
//
// A member sees whole tensors: its pointers are set back by the rows above the buffer, which it does not touch. The
// buffers are in scratch memory.
#include "src/kernels/layers/fused_kernel.h"

#include "src/kernels/parts/writer.h"

namespace hone {

KernelCode MakeFusedKernel(const std::vector<KernelSpec>& members, const BandOptions& options) {
  std::vector<ChainMember> plans;
  std::vector<KernelCode> kernels;
  int64_t member_scratch = 0;
  for (const KernelSpec& member : members) {
    HONE_CHECK(&member == &members.back() || !member.output().view.has_halo());
    plans.push_back(
        {member.task(), member.plan(), member.output().pixel_stride() * SizeOf(ToDType(member.task().output_type()))});
    member_scratch = std::max(member_scratch, kernels.emplace_back(MakeKernel(member)).scratch_bytes.known_value());
  }
  const BandPlan plan = PlanBands(plans, options);
  ScratchLayout layout;
  layout.Reserve(member_scratch);
  IntList buffers;
  for (const int64_t bytes : plan.buffer_bytes) buffers.push_back(layout.Reserve(bytes + kAlignment));

  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    constexpr int64_t kWorkBytes = sizeof(BandWork);
    const Pointer all_work = v.Data({reinterpret_cast<const char*>(plan.work.data()), plan.work.size() * kWorkBytes});
    v.For(arguments.begin * plan.bands, arguments.end * plan.bands, [&](Index band) {
      Pointer input = arguments.operands[0];
      auto operand = arguments.operands.begin() + kFusedOutput + 1;
      for (int64_t m = 0; m < std::ssize(kernels); ++m) {
        const Pointer work = all_work + (band * std::ssize(kernels) + m) * kWorkBytes;
        const auto field = [&](int64_t offset) { return v.LoadIndex(work + offset, DType::kInt64); };
        Pointer output = arguments.operands[kFusedOutput];
        if (m < std::ssize(buffers)) {
          const Pointer buffer = arguments.scratch + buffers[m];
          const Pointer kept = buffer + field(offsetof(BandWork, kept_from));
          const Index bytes = field(offsetof(BandWork, kept_bytes));
          v.For((bytes + (kAlignment - 1)) / kAlignment, [&](Index line) {
            v.Store(buffer + line * kAlignment, v.Load(kept + line * kAlignment, DType::kUInt8, kAlignment));
          });
          output = buffer + field(offsetof(BandWork, buffer_start)) * -1;
        }
        KernelArguments own = {.operands = {input, *operand++, output},
                               .scratch = arguments.scratch,
                               .begin = field(offsetof(BandWork, first_unit)),
                               .end = field(offsetof(BandWork, end_unit))};
        if (kernels[m].operand_count > kConvResidual) own.operands.push_back(*operand++);
        kernels[m].emit(v, own);
        input = output;
      }
    });
  };
  return {.units = {plan.parts},
          .scratch_bytes = layout.size(),
          .emit = emit,
          .uses_tiles = std::ranges::any_of(kernels, &KernelCode::uses_tiles)};
}

}  // namespace hone
