#include "src/kernels/layers/task_kernel.h"

#include "src/kernels/families/families.h"
#include "src/kernels/families/table.h"
#include "src/kernels/layers/arriving_weights.h"

namespace hone {

#define HONE_DECLARE(number, folder) \
  namespace folder {                 \
  extern const KernelWriter kWriter; \
  }
HONE_KERNEL_FAMILIES(HONE_DECLARE)
#undef HONE_DECLARE

namespace {

const KernelWriter& WriterOf(const Plan& plan) {
#define HONE_ENTRY(number, folder) \
  if (plan.schedule.algorithm() == (number)) return folder::kWriter;
  HONE_KERNEL_FAMILIES(HONE_ENTRY)
#undef HONE_ENTRY
  FailCheck("the plan is from MakePlan", __FILE_NAME__, __LINE__);
}

// Those after the output.
size_t LaterOperands(const KernelSpec& spec) {
  const Fusion& fusion = spec.fusion();
  if (const std::optional<op::Products>& products = fusion.products) {
    return products->products.size() - 1 + products->extras.size() + products->spans.size() +
           (products->gives_weights ? 1 : 0) + (fusion.stage == Fusion::kWhole ? 0 : 1);
  }
  if (fusion.tail) return fusion.tail->inputs.size();
  return spec.task().residual_type() == Task::NONE ? 0 : 1;
}

}  // namespace

absl::StatusOr<KernelSpec> MakeKernelSpec(const Task& task, const Isa& isa, const Schedule& schedule,
                                          const ValueClass& values, Views views, std::optional<Fusion> fusion) {
  HONE_ASSIGN_OR_RETURN(const PlanPtr plan, MakePlan(task, isa, schedule));
  return KernelSpec::Make(task, isa, plan, values, views, std::move(fusion));
}

KernelCode MakeKernel(const KernelSpec& spec) {
  const KernelWriter& writer = WriterOf(spec.plan());
  const bool is_open = spec.is_open();
  const KernelCode code = {
      .operand_count = kConvResidual + static_cast<int>(LaterOperands(spec)) + (is_open ? 1 : 0),
      .units = is_open || spec.fusion().products ? writer.open_units(spec) : spec.plan().units(),
      .scratch_bytes = writer.scratch_bytes(spec),
      .emit = [spec, emit = writer.emit](VectorBuilder& v,
                                         const KernelArguments& arguments) { emit(v, spec, arguments); },
      .uses_tiles = spec.plan().dot.multiply.on_tiles,
      .reads_sizes = is_open};
  return spec.fusion().weights_arrive ? WithArrivingWeights(code, spec, writer) : code;
}

std::optional<WeightPlaces> PlacesOfPackedWeights(const Layer& layer, const KernelSpec& spec) {
  HONE_CHECK(layer.conv.dense);
  const KernelWriter& writer = WriterOf(spec.plan());
  return writer.weight_places == nullptr || layer.weights_arrive ? std::nullopt : writer.weight_places(layer, spec);
}

std::string PackWeights(const Layer& layer, const KernelSpec& spec) {
  HONE_CHECK(layer.products || layer.weights.shape()[0] == spec.task().output_channels());
  HONE_CHECK(Covers(spec.values(), ValuesOf(layer)));
  const KernelWriter& writer = WriterOf(spec.plan());
  return layer.weights_arrive ? MakePackingTable(layer, spec, writer) : writer.pack(layer, spec);
}

}  // namespace hone
