// What a task's kernel is emitted from.
#pragma once

#include "src/kernels/parts/image_sizes.h"
#include "src/kernels/schedule/plan.h"
#include "src/kernels/task/value_class.h"

namespace hone {

// Lets a protocol buffer be compared like any other field.
template <typename Message>
struct Compared {
  Message message;

  auto operator<=>(const Compared& other) const {
    return message.SerializeAsString() <=> other.message.SerializeAsString();
  }
  bool operator==(const Compared& other) const { return (*this <=> other) == 0; }
};

// What a node does beyond its task's key and class of values.
struct Fusion {
  std::optional<op::Tail> tail;
  std::optional<op::Products> products;
  // If they are open. They override those of the task, whose plan then says only how large a block may be.
  std::optional<ImageSizes> images;
  bool weights_arrive = false;  // See src/kernels/layers/arriving_weights.h.
  // Attention of a few rows takes its keys in chunks. For threads to share those, it is two kernels, whose last operand
  // holds the chunks' results; see src/kernels/families/products/few_rows.h.
  enum Stage : uint8_t { kWhole, kChunks, kCombining };
  Stage stage = kWhole;

  static Fusion Of(const Layer& layer) {
    Fusion fusion = {layer.conv.tail, layer.products};
    fusion.weights_arrive = layer.weights_arrive;
    if (!layer.products && HasOpenImages(layer.conv, layer.input_types[0].shape))
      fusion.images = ImageSizes::Of(layer.conv, layer.input_types[0].shape);
    return fusion;
  }
  auto operator<=>(const Fusion&) const = default;
};

// Everything that the code depends on, besides the target. Kernels with equal identities are shared. A writer sees only
// a KernelSpec, which holds nothing else but what follows from this, and a new field is compared without being listed.
struct KernelIdentity {
  Compared<Task> task;
  Compared<Schedule> schedule;
  ValueClass values;
  Views views;  // With every pixel stride spelt out.
  Fusion fusion;

  auto operator<=>(const KernelIdentity&) const = default;
};

class KernelSpec {
 public:
  // Without a `fusion`, it is that of a trial. REQUIRES: the plan is for this task and ISA, and takes the views.
  static KernelSpec Make(const Task& task, const Isa& isa, const PlanPtr& plan, const ValueClass& values, Views views,
                         std::optional<Fusion> fusion);

  KernelSpec InStage(Fusion::Stage stage) const {
    KernelSpec spec = *this;
    spec.identity_.fusion.stage = stage;
    return spec;
  }

  const KernelIdentity& identity() const { return identity_; }
  const Task& task() const { return identity_.task.message; }
  const ValueClass& values() const { return identity_.values; }
  const Fusion& fusion() const { return identity_.fusion; }
  bool has_open_images() const { return fusion().images.has_value(); }
  ImageSizes images() const { return fusion().images.value_or(ImageSizes::Of(task())); }
  // Whether the kernel takes sizes when it runs.
  bool is_open() const { return has_open_images() || (fusion().products && !HasKnownSettings(*fusion().products)); }
  // With open images, only the pixel strides of these hold.
  ViewedImages input() const { return InputIn(task(), identity_.views.input); }
  ViewedImages output() const { return OutputIn(task(), identity_.views.output); }
  ViewedImages residual() const { return OutputIn(task(), identity_.views.residual); }

  const Isa& isa() const { return *isa_; }
  const Plan& plan() const { return *plan_; }
  template <typename FamilyPlan>
  const FamilyPlan& plan_as() const {
    const auto* plan = dynamic_cast<const FamilyPlan*>(plan_.get());
    HONE_CHECK(plan != nullptr);
    return *plan;
  }

  // Sums start at the bits of the float 2^23, so that they are that float plus the sum, and need no conversion. One
  // fused multiply-add then gives the same product. Negative sums come out halved, and the ReLU removes them.
  bool sums_are_float_bits() const { return values().small_sums && isa_->has_fused_multiply_add(); }

 private:
  KernelSpec(KernelIdentity identity, const Isa& isa, PlanPtr plan)
      : identity_(std::move(identity)), isa_(&isa), plan_(std::move(plan)) {}

  KernelIdentity identity_;
  const Isa* isa_;
  PlanPtr plan_;
};

// The operands of a task's kernel. Only the packed weights need be aligned, to 64 bytes. A tail's inputs start in the
// residual's place. op::Products has its own inputs in their order, around the output.
enum ConvOperand : uint8_t { kConvInput, kConvWeights, kConvOutput, kConvResidual };

}  // namespace hone
