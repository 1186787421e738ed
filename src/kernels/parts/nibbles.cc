#include "src/kernels/parts/nibbles.h"

#include <numeric>

#include "src/kernels/codegen/copies.h"

namespace hone {
namespace {

// What is added to a 4-bit weight to store it.
constexpr int32_t kNibbleOffset = 8;

}  // namespace

PackingRules InPairsOfSteps(std::vector<int32_t> order, int64_t depth) {
  order.resize(RoundUp(std::ssize(order), 2 * depth), PackingRules::kNoWeight);
  PackingRules rules = {.order = std::vector<int32_t>(order.size() / 2)};
  std::iota(rules.order.begin(), rules.order.end(), 0);
  rules.rewrite = [order, depth](Filter& filter) {
    const auto nibble = [&](int64_t place) {
      return kNibbleOffset + (order[place] == PackingRules::kNoWeight ? 0 : filter.weights[order[place]]);
    };
    std::vector<int32_t> bytes;
    for (int64_t pair = 0; pair < std::ssize(order); pair += 2 * depth) {
      for (int64_t place = pair; place < pair + depth; ++place)
        bytes.push_back(nibble(place) + 16 * nibble(place + depth));
    }
    filter.weights = bytes;
  };
  return rules;
}

int64_t WidenedTileBytes(const KernelSpec& spec, const PackedLayout& layout) {
  if (!spec.values().four_bit_weights) return 0;
  const int64_t vectors = spec.plan().schedule.tile_vectors();
  return layout.Panels(vectors) + 2 * layout.steps() * layout.PanelBytes(vectors);
}

void WidenTile(VectorBuilder& v, const PackedLayout& layout, int64_t vectors, Pointer from, Pointer to) {
  const int64_t start = layout.Panels(vectors);
  const int64_t panel = layout.PanelBytes(vectors);
  EmitCopy(v, from, DType::kUInt8, start, to, DType::kUInt8);
  v.For(layout.steps(), [&](Index pair) {
    for (int64_t first = 0; first < panel;) {
      const int64_t bytes = PowerOfTwoUpTo(std::min(panel - first, v.vector_bytes()));
      const auto number = [&](int32_t value) { return v.Splat(DType::kUInt8, value, bytes); };
      const Vec both = v.Load(from + (pair * panel + start + first), DType::kUInt8, bytes);
      const std::array halves = {v.Apply(Opcode::kBitAnd, both, number(15)),
                                 v.Apply(Opcode::kShiftRight, both, number(4))};
      for (int64_t half = 0; half < 2; ++half)
        v.Store(to + ((pair * 2 + half) * panel + start + first), v.Sub(halves[half], number(kNibbleOffset)));
      first += bytes;
    }
  });
}

}  // namespace hone
