#include "src/kernels/parts/packer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace hone {
namespace {

uint32_t Repeated(int64_t value, int64_t bytes) {
  return bytes == 1 ? static_cast<uint8_t>(value) * 0x01010101U : static_cast<uint16_t>(value) * 0x00010001U;
}

PackedHeader MakeHeader(const Layer& layer, DType operand) {
  PackedHeader header = {};
  if (!layer.conv.integer) {
    header.low = layer.conv.clamp.min;
    header.high = layer.conv.clamp.max;
    return header;
  }
  const op::IntegerConv& integer = *layer.conv.integer;
  const OutputRange& own = integer.output;
  const OutputRange& last = integer.residual ? integer.residual->output : own;
  header.operand_padding =
      Repeated(integer.input_zero_point + SignShift(layer.input_types[0].dtype, operand), SizeOf(operand));
  header.input_padding = Repeated(integer.input_zero_point, 1);
  header.output_zero_point = Repeated(last.zero_point, 2);
  header.output_bounds = {Repeated(last.min, 1), Repeated(last.max, 1)};
  header.minus_weight_zero_point =
      static_cast<int32_t>(-integer.weight_zero_points[0] - SignShift(layer.weights.dtype(), DType::kInt8));
  header.low = static_cast<float>(own.min - own.zero_point);
  header.high = static_cast<float>(own.max - own.zero_point);
  if (const std::optional<FixedPointAdd>& add = integer.residual) {
    header.own_multiplier = static_cast<int32_t>(add->a_multiplier);
    header.residual_multiplier = static_cast<int32_t>(add->b_multiplier);
    header.add_offset =
        static_cast<int32_t>((1 << (add->shift - 1)) + (own.zero_point - add->a_zero_point) * add->a_multiplier -
                             add->b_zero_point * add->b_multiplier);
    header.add_shift = static_cast<int32_t>(add->shift);
    header.low_word = Repeated(own.min - own.zero_point, 2);
    header.high_word = Repeated(own.max - own.zero_point, 2);
    const std::array multipliers = {add->a_multiplier, add->b_multiplier};
    for (size_t i = 0; i < multipliers.size(); ++i) {
      const int64_t high = multipliers[i] >> kLowMultiplierBits;
      HONE_CHECK(high >= INT16_MIN && high <= INT16_MAX);
      header.high_multipliers[i] = static_cast<int16_t>(high);
      header.low_multipliers[i] = static_cast<int16_t>(multipliers[i] - high * (1 << kLowMultiplierBits));
    }
  }
  return header;
}

class Packer {
 public:
  Packer(const Layer& layer, const KernelSpec& spec, const PackedLayout& layout, const PackingRules& rules)
      : layer_(layer), spec_(spec), layout_(layout), rules_(rules), dot_(spec.plan().dot) {}

  std::string Run() {
    std::string packed(layout_.size(), 0);
    const PackedHeader header = MakeHeader(layer_, dot_.operand());
    std::memcpy(packed.data(), &header, sizeof header);
    if (const std::optional<op::IntegerConv>& integer = layer_.conv.integer; integer && integer->table)
      std::ranges::copy(integer->table->bytes(), packed.data() + PackedLayout::kTable);

    const ChannelTiling& tiling = layout_.shape().channels;
    for (int64_t group = 0; group < layout_.shape().groups; ++group) {
      for (int64_t tile = 0; tile < tiling.tiles(); ++tile) {
        const int64_t lanes = tile < tiling.full_tiles ? tiling.tile : tiling.rest;
        for (int64_t lane = 0; lane < lanes; ++lane) {
          const int64_t channel =
              rules_.channel_at ? rules_.channel_at(tile, lane) : group * tiling.channels() + tile * tiling.tile + lane;
          if (channel >= spec_.task().output_channels()) continue;
          PackChannel(channel, {packed.data() + layout_.TileStart(group, tile), CeilDiv(lanes, dot_.lanes), lane});
        }
      }
    }
    return packed;
  }

 private:
  // A channel's column in the picture of a tile.
  struct Column {
    char* tile;
    int64_t vectors;
    int64_t lane;
  };

  void ReadFilter(int64_t channel) {
    const int64_t depth = Product(layer_.weights.shape(), 1);
    filter_.weights.resize(depth);
    if (!layer_.conv.integer) {
      std::ranges::transform(layer_.weights.As<float>().subspan(channel * depth, depth), filter_.weights.begin(),
                             [](float weight) { return std::bit_cast<int32_t>(weight); });
      return;
    }
    const int64_t shift = SignShift(layer_.weights.dtype(), DType::kInt8);
    filter_.zero_point = static_cast<int32_t>(layer_.conv.integer->weight_zero_points[channel] + shift);
    std::ranges::transform(layer_.weights.As<uint8_t>().subspan(channel * depth, depth), filter_.weights.begin(),
                           [shift](uint8_t bits) { return static_cast<int8_t>(bits + shift); });
  }

  void PackScalars(int64_t channel, const Column& to) const {
    const auto put = [&](int64_t row_start, auto value) {
      std::memcpy(to.tile + row_start + 4 * dot_.lanes_per_channel * to.lane, &value, 4);
    };
    if (!layer_.conv.integer) return put(layout_.Bias(0), layer_.bias.FloatAt(channel));

    const op::IntegerConv& integer = *layer_.conv.integer;
    const int64_t weight_sum = std::accumulate(filter_.weights.begin(), filter_.weights.end(), int64_t{0}) -
                               std::ssize(filter_.weights) * filter_.zero_point;
    const int64_t input_zero_point =
        integer.input_zero_point + SignShift(layer_.input_types[0].dtype, dot_.operand()) + rules_.input_shift;
    const int64_t start = spec_.sums_are_float_bits() ? std::bit_cast<int32_t>(kSumOffset) : 0;
    put(layout_.Bias(0), static_cast<int32_t>(start + layer_.bias.IntAt(channel) - input_zero_point * weight_sum));
    if (!integer.multipliers.empty()) put(layout_.Multiplier(to.vectors, 0), integer.multipliers[channel]);
    if (spec_.sums_are_float_bits()) put(layout_.Offset(to.vectors, 0), integer.multipliers[channel] * -kSumOffset);
    if (layout_.shape().has_zero_points) put(layout_.MinusZeroPoint(to.vectors, 0), -filter_.zero_point);
  }

  // `Bits` is an integer as wide as a packed weight.
  template <typename Bits>
  void PackPanels(const Column& to) const {
    const int64_t depth = dot_.depth;
    const int64_t panel_elements = to.vectors * dot_.elements();
    const int32_t* weights = filter_.weights.data();
    const int32_t* source = rules_.order.data();
    Bits* entry = reinterpret_cast<Bits*>(to.tile + layout_.Panels(to.vectors)) + to.lane * depth;
    for (int64_t step = layout_.steps(); step > 0; --step) {
      for (int64_t i = 0; i < depth; ++i)
        entry[i] = static_cast<Bits>(source[i] == PackingRules::kNoWeight ? 0 : weights[source[i]]);
      source += depth;
      entry += panel_elements;
    }
  }

  void PackChannel(int64_t channel, const Column& to) {
    ReadFilter(channel);
    PackScalars(channel, to);
    if (rules_.rewrite) rules_.rewrite(filter_);
    switch (SizeOf(layout_.weight_type())) {
      case 1: return PackPanels<int8_t>(to);
      case 2: return PackPanels<int16_t>(to);
      default: return PackPanels<int32_t>(to);
    }
  }

  const Layer& layer_;
  const KernelSpec& spec_;
  const PackedLayout& layout_;
  const PackingRules& rules_;
  const Dot& dot_;
  Filter filter_;
};

}  // namespace

std::string PackTiles(const Layer& layer, const KernelSpec& spec, const PackedLayout& layout,
                      const PackingRules& rules) {
  HONE_CHECK(std::ssize(rules.order) == layout.steps() * spec.plan().dot.depth);
  return Packer(layer, spec, layout, rules).Run();
}

}  // namespace hone
