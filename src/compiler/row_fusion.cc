#include "src/compiler/row_fusion.h"

#include "src/families/families.h"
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
  return !IsFloat(producer) && producer.op() != Task::DENSE && consumer.op() != Task::DENSE &&
         producer.output_layout() == Task::NHWC && consumer.input_layout() == Task::NHWC &&
         bytes > kNominalL2Bytes * threads && has_small_weights(producer) && has_small_weights(consumer) &&
         std::min(Macs(producer), Macs(consumer)) <= kMemoryBoundMacsPerByte * bytes;
}

// Null if there is none.
PlanPtr PlanForBands(const TaskCall& call, const Isa& isa) {
  const std::optional<Schedule> schedule = call.plan->ScheduleForBands(call.task);
  return schedule ? MakePlan(call.task, isa, *schedule).value_or(nullptr) : nullptr;
}

bool Join(TaskCall& producer, TaskCall& consumer, const Isa& isa, int threads) {
  const bool has_tail = producer.values.tail != ValueClass::kNoTail || consumer.values.tail != ValueClass::kNoTail;
  if (has_tail || !producer.IsInStepWith(consumer) || !WorthFusing(producer.task, consumer.task, threads)) return false;
  const PlanPtr producer_plan = PlanForBands(producer, isa);
  const PlanPtr consumer_plan = PlanForBands(consumer, isa);
  if (producer_plan == nullptr || consumer_plan == nullptr) return false;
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
