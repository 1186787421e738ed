#include "src/kernels/parts/kernel_spec.h"

#include "src/kernels/task/products.h"

namespace hone {

KernelSpec KernelSpec::Make(const Task& task, const Isa& isa, const PlanPtr& plan, const ValueClass& values,
                            Views views, std::optional<Fusion> fusion) {
  const ViewedImages input = InputIn(task, views.input);
  const ViewedImages output = OutputIn(task, views.output);
  const ViewedImages residual = OutputIn(task, views.residual);
  HONE_CHECK(input.is_dense() || (task.input_layout() == Task::NHWC && plan->ReadsAnyView()));
  HONE_CHECK(output.is_dense() || task.output_layout() == Task::NHWC);
  HONE_CHECK(plan->WritesAroundHalos() || !(views.output.has_halo() || views.residual.has_halo()));
  views.input.pixel_stride = input.pixel_stride();
  views.output.pixel_stride = output.pixel_stride();
  views.residual.pixel_stride = residual.pixel_stride();
  if (!fusion)
    fusion = IsProducts(task) ? Fusion::Of({.products = UsualProducts(task)})
                              : Fusion{UsualTail(values.tail, ToDType(task.output_type()))};
  HONE_CHECK(!fusion->images || (task.output_layout() == Task::NHWC && !views.input.has_halo() &&
                                 !views.output.has_halo() && !views.residual.has_halo()));
  return KernelSpec({{task}, {plan->schedule}, values, views, *std::move(fusion)}, isa, plan);
}

}  // namespace hone
