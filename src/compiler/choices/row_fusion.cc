#include "src/compiler/choices/row_fusion.h"

#include "src/kernels/families/families.h"
#include "src/runtime/executor.h"

namespace hone {
namespace {

// Longer chains leave room only for bands so thin that moving their shared rows costs what fusing saves.
constexpr int kMaxMembers = 4;
static_assert(2 + 2 * kMaxMembers <= runtime::kMaxOperands);

// With more multiply-adds than this for each byte, a kernel hides the time that the byte takes to come or go.
constexpr int64_t kMemoryBoundMacsPerByte = 32;

// Whether what `producer` hands to `consumer` outgrows the cache, and one of them is quick enough to wait for it.
bool WorthFusing(const Task& producer, const Task& consumer, int threads) {
  const auto has_small_weights = [](const Task& task) {
    return Macs(task) / OutputPixels(task) <= kNominalL2Bytes / 16;
  };
  const int64_t bytes = OutputBytes(producer);
  return bytes > kNominalL2Bytes * threads && has_small_weights(producer) && has_small_weights(consumer) &&
         std::min(Macs(producer), Macs(consumer)) <= kMemoryBoundMacsPerByte * bytes;
}

bool PassRowsOfImages(const TaskCall& producer, const TaskCall& consumer) {
  const auto makes_images = [](const TaskCall& call) {
    return !IsFloat(call.task) && call.task.op() != Task::DENSE && call.values.tail == ValueClass::kNoTail;
  };
  return makes_images(producer) && makes_images(consumer) && producer.IsInStepWith(consumer) &&
         producer.task.output_layout() == Task::NHWC && consumer.task.input_layout() == Task::NHWC;
}

// Null if there is none.
PlanPtr PlanForBands(const TaskCall& call, const Isa& isa) {
  const std::optional<Schedule> schedule = call.plan->ScheduleForBands(call.task);
  return schedule ? MakePlan(call.task, isa, *schedule).value_or(nullptr) : nullptr;
}

bool Join(TaskCall& producer, TaskCall& consumer, const Isa& isa, int threads) {
  if (!PassRowsOfImages(producer, consumer)) return false;
  const PlanPtr producer_plan = PlanForBands(producer, isa);
  const PlanPtr consumer_plan = PlanForBands(consumer, isa);
  if (producer_plan == nullptr || consumer_plan == nullptr) return false;
  const uint32_t chosen = consumer.between.fuse();
  if (chosen == kNeverFuse || (chosen != kAlwaysFuse && !WorthFusing(producer.task, consumer.task, threads)))
    return false;
  producer.plan = producer_plan;
  consumer.plan = consumer_plan;
  producer.joins_next = consumer.joins_previous = true;
  return true;
}

}  // namespace

void FuseByRows(const Graph& graph, const Isa& isa, int threads, std::map<const Node*, TaskCall>& calls) {
  const std::vector<int> uses = CountUses(graph);
  int members = 0;  // Of the chain that ends with the node before.
  const Node* previous = nullptr;
  for (const Node& node : graph.nodes) {
    if (!calls.contains(&node)) {
      members = 0;
      continue;
    }
    const bool can_join =
        members > 0 && members < kMaxMembers && node.inputs[0] == previous->outputs[0] && uses[node.inputs[0]] == 1;
    members = can_join && Join(calls.at(previous), calls.at(&node), isa, threads) ? members + 1 : 1;
    previous = &node;
  }
}

}  // namespace hone
