#include "src/compiler/choices/weight_room.h"

namespace hone {
namespace {

struct Upgrade {
  size_t layer;
  size_t option;
  double gain_per_byte;
};

size_t SmallestOption(const std::vector<WeightOption>& options) {
  const auto smallest = std::ranges::min_element(
      options, {}, [](const WeightOption& option) { return std::pair(option.extra_bytes, option.cycles); });
  return smallest - options.begin();
}

}  // namespace

bool PaysInModel(const WeightOption& tuned, const WeightOption& usual, int64_t model_bytes) {
  constexpr int64_t kNominalL3Bytes = 32 << 20;
  constexpr double kCyclesForAByteFromMemory = 0.07;  // What prefetching leaves of it.
  const int64_t further_bytes = tuned.extra_bytes - usual.extra_bytes;
  return model_bytes <= kNominalL3Bytes || further_bytes <= 0 ||
         tuned.cycles + kCyclesForAByteFromMemory * Real(further_bytes) < usual.cycles;
}

std::vector<size_t> ShareWeightRoom(const std::vector<std::vector<WeightOption>>& layers, int64_t room) {
  std::vector<size_t> picks(layers.size());
  int64_t wanted = 0;
  for (const std::vector<WeightOption>& options : layers) wanted += options.front().extra_bytes;
  if (wanted <= room) return picks;

  for (size_t layer = 0; layer < layers.size(); ++layer) {
    picks[layer] = SmallestOption(layers[layer]);
    room -= layers[layer][picks[layer]].extra_bytes;
  }
  // Each layer's best upgrade that fits, as a heap. Room only shrinks, so one that no longer fits is just replaced.
  std::vector<Upgrade> upgrades;
  const auto added_bytes = [&](size_t layer, size_t option) {
    return layers[layer][option].extra_bytes - layers[layer][picks[layer]].extra_bytes;
  };
  const auto offer_upgrade = [&](size_t layer) {
    Upgrade best = {layer, picks[layer], 0};
    for (size_t option = 0; option < layers[layer].size(); ++option) {
      const int64_t bytes = added_bytes(layer, option);
      if (bytes <= 0 || bytes > room) continue;
      const double gain = (layers[layer][picks[layer]].cycles - layers[layer][option].cycles) / Real(bytes);
      if (gain > best.gain_per_byte) best = {layer, option, gain};
    }
    if (best.option == picks[layer]) return;
    upgrades.push_back(best);
    std::ranges::push_heap(upgrades, {}, &Upgrade::gain_per_byte);
  };
  for (size_t layer = 0; layer < layers.size(); ++layer) offer_upgrade(layer);
  while (!upgrades.empty()) {
    std::ranges::pop_heap(upgrades, {}, &Upgrade::gain_per_byte);
    const Upgrade upgrade = upgrades.back();
    upgrades.pop_back();
    if (const int64_t bytes = added_bytes(upgrade.layer, upgrade.option); bytes <= room) {
      room -= bytes;
      picks[upgrade.layer] = upgrade.option;
    }
    offer_upgrade(upgrade.layer);
  }
  return picks;
}

}  // namespace hone
