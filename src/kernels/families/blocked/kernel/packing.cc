#include "src/kernels/families/blocked/kernel/packing.h"

#include <cstring>

namespace hone::blocked {

std::string Pack(const Layer& layer, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<BlockedPlan>();
  const BlockedLayout layout(spec);
  const op::BlockedWeights blocked = layer.conv.blocked.value_or(op::BlockedWeights());
  const int64_t depth = spec.task().input_channels();
  const uint32_t mask = (1U << plan.bits) - 1;
  IntList bit_of_input;
  for (int64_t input = 0; input < plan.word_inputs(); ++input) bit_of_input.push_back(plan.BitOf(input));

  std::string packed(layout.TileStart(plan.tiles), 0);
  const PackedHeader header = {.low = layer.conv.clamp.min, .high = layer.conv.clamp.max};
  std::memcpy(packed.data(), &header, sizeof header);
  for (int64_t channel = 0; channel < spec.task().output_channels(); ++channel) {
    char* tile = packed.data() + layout.TileStart(channel / plan.tile_channels);
    const int64_t lane = channel % plan.tile_channels;
    const auto put = [&](int64_t row, auto value) {
      std::memcpy(tile + row + lane * sizeof value, &value, sizeof value);
    };
    const std::span<const int8_t> filter = layer.weights.As<int8_t>().subspan(channel * depth, depth);
    put(0, layer.bias.FloatAt(channel));
    for (int64_t block = 0; block < plan.blocks; ++block) {
      const int64_t first = block * plan.block;
      const int64_t end = std::min(first + plan.block, depth);
      const int64_t parameter = channel * blocked.scales.shape()[1] + first / blocked.block;
      put(layout.Scales(block), blocked.scales.FloatAt(parameter));
      if (blocked.zero_points) put(layout.ZeroPoints(block), blocked.zero_points->As<int8_t>()[parameter]);
      for (int64_t word = 0; word < plan.block_words(); ++word) {
        uint32_t bits = 0;
        const int64_t start = first + word * plan.word_inputs();
        for (int64_t input = start; input < std::min(start + plan.word_inputs(), end); ++input)
          bits |= (static_cast<uint32_t>(filter[input] + plan.weight_offset()) & mask) << bit_of_input[input - start];
        put(layout.Word(block, word), bits);
      }
    }
  }
  return packed;
}

std::optional<WeightPlaces> PlacesOfWeights(const Layer&, const KernelSpec& spec) {
  const auto& plan = spec.plan_as<BlockedPlan>();
  const BlockedLayout layout(spec);
  IntList places;
  for (int64_t input = 0; input < spec.task().input_channels(); ++input) {
    const int64_t in_block = input % plan.block;
    places.push_back(8 * layout.Word(input / plan.block, in_block / plan.word_inputs()) +
                     plan.BitOf(in_block % plan.word_inputs()));
  }
  return WeightPlaces{.bits = plan.bits,
                      .added = plan.weight_offset(),
                      .tile_channels = plan.tile_channels,
                      .first_tile = layout.TileStart<int64_t>(0),
                      .tile_bytes = layout.TileStart<int64_t>(1) - layout.TileStart<int64_t>(0),
                      .lane_bits = 32,
                      .places = places,
                      .places_in_last_tile = places};
}

}  // namespace hone::blocked
