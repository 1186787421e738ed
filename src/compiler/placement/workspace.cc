#include "src/compiler/placement/workspace.h"

#include <algorithm>
#include <map>
#include <set>

#include "src/base/arithmetic.h"
#include "src/model/graph/tensor_type.h"

namespace hone {
namespace {

// A buffer with more neighbours goes on top of all, so that a very wide graph does not cost the square of its size.
constexpr int kMaxNeighbours = 512;

// The buffers of one stage.
struct Group {
  std::vector<runtime::Number> offsets;  // From the group's start.
  runtime::Number bytes = 0;
  int64_t most_bytes = 0;
};

// `order` has the group's buffers, the largest first.
Group PlanOffsets(const std::vector<Lifetime>& buffers, const IntList& order) {
  Group plan = {Shape(buffers.size())};

  // Placed buffers by the bit width of their life's length, then by first call. Within a class, those that can meet a
  // given life start in a short range of calls, so the cost follows the number that do meet it.
  std::map<int64_t, std::multimap<int64_t, int64_t>> placed;
  for (const int64_t index : order) {
    const Lifetime& buffer = buffers[index];
    const int64_t bytes = buffer.bytes.known_value();
    std::vector<std::pair<int64_t, int64_t>> taken;
    int neighbours = 0;
    for (const auto& [longest, by_start] : placed) {
      for (auto other = by_start.lower_bound(buffer.first - longest);
           other != by_start.end() && other->first <= buffer.last && ++neighbours <= kMaxNeighbours; ++other) {
        const int64_t start = plan.offsets[other->second];
        if (buffers[other->second].last >= buffer.first)
          taken.emplace_back(start, start + RoundUp(buffers[other->second].bytes.known_value(), kAlignment));
      }
    }
    if (neighbours > kMaxNeighbours) taken = {{0, plan.bytes}};
    std::ranges::sort(taken);
    int64_t& offset = plan.offsets[index];
    for (const auto& [start, end] : taken) {
      if (offset + bytes <= start) break;
      offset = std::max(offset, end);
    }
    plan.bytes = std::max(plan.bytes, offset + RoundUp(bytes, kAlignment));
    placed[PowerOfTwoFrom(buffer.last - buffer.first)].emplace(buffer.first, index);
  }
  plan.most_bytes = plan.bytes;
  return plan;
}

struct Slot {
  std::map<int64_t, int64_t> lives;  // From the first call to the last.
  std::set<Size, Size::Order> sizes;
  IntList buffers;

  bool IsFreeFor(const Lifetime& buffer) const {
    const auto later = lives.upper_bound(buffer.last);
    return later == lives.begin() || std::prev(later)->second < buffer.first;
  }
};

Group PlanSlots(const std::vector<Lifetime>& buffers, const IntList& order, NumberTable& numbers) {
  std::vector<Slot> slots;
  for (const int64_t index : order) {
    const Lifetime& buffer = buffers[index];
    const auto free = std::ranges::find_if(slots, [&](const Slot& slot) { return slot.IsFreeFor(buffer); });
    Slot& slot = free == slots.end() ? slots.emplace_back() : *free;
    slot.lives.emplace(buffer.first, buffer.last);
    slot.sizes.insert(buffer.bytes);
    slot.buffers.push_back(index);
  }
  Group plan = {IntList(buffers.size())};
  for (const Slot& slot : slots) {
    for (const int64_t index : slot.buffers) plan.offsets[index] = plan.bytes;
    runtime::Number bytes = 0;
    int64_t most = 0;
    for (const Size& size : slot.sizes) {
      bytes = numbers.Max(bytes, numbers.Of(size));
      most = std::max(most, size.most());
    }
    plan.bytes = numbers.Add(plan.bytes, numbers.RoundUp(bytes, kAlignment));
    plan.most_bytes += RoundUp(std::min(most, kMaxWorkspaceBytes), kAlignment);
  }
  return plan;
}

}  // namespace

WorkspacePlan PlanWorkspace(const std::vector<Lifetime>& buffers, const OpenSizes& sizes, int64_t first_offset,
                            NumberTable& numbers) {
  Substitution usually = SubstitutingValues(sizes.usual);
  std::vector<IntList> orders(1 + sizes.defined.size());
  for (int64_t index = 0; index < std::ssize(buffers); ++index) {
    const Lifetime& buffer = buffers[index];
    if (buffer.last >= buffer.first && buffer.bytes != 0) orders[OpenSizes::StageOf(buffer.bytes)].push_back(index);
  }
  WorkspacePlan plan = {.offsets = IntList(buffers.size(), first_offset)};
  runtime::Number start = first_offset;
  for (IntList& order : orders) {
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t index) { return usually(buffers[index].bytes).known_value(); });
    const bool are_known = std::ranges::all_of(order, [&](int64_t index) { return buffers[index].bytes.known(); });
    const Group group = are_known ? PlanOffsets(buffers, order) : PlanSlots(buffers, order, numbers);
    for (const int64_t index : order) plan.offsets[index] = numbers.Add(start, group.offsets[index]);
    if (plan.bytes_of_stage.empty()) plan.most_bytes = group.most_bytes;
    plan.bytes_of_stage.push_back(group.bytes);
    start = numbers.Add(start, group.bytes);
  }
  return plan;
}

}  // namespace hone
