#include "src/model/structure/operators.h"

#include <bit>
#include <span>
#include <utility>

namespace hone::structure {
namespace {

// As a layer has at most.
constexpr int64_t kMaxChannels = 1 << 24;

template <typename Kind, typename... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<Kind, Kinds> || ...);

// One list of each kind's fields serves a Writer and a Reader. Fields that only passes fill in are in none.
template <typename Archive, typename Kind>
bool Fields([[maybe_unused]] Archive& a, [[maybe_unused]] Kind& x) {
  if constexpr (kIsOneOf<Kind, Operation>) return a(x.op, x.dtype, x.args, x.immediate);
  if constexpr (kIsOneOf<Kind, WindowAxis>) return a(x.kernel, x.stride, x.dilation, x.pad_before, x.pad_after);
  if constexpr (kIsOneOf<Kind, op::Resize::Tap>) return a(x.low, x.high, x.weight);
  if constexpr (kIsOneOf<Kind, op::IntegerConv>) return a(x.input_zero_point) && a.Channels(x.weight_zero_points);
  if constexpr (kIsOneOf<Kind, Quantization>) return a.Channels(x.scales) && a.Channels(x.zero_points) && a(x.axis);
  if constexpr (kIsOneOf<Kind, op::Map>) return a(x.formula);
  if constexpr (kIsOneOf<Kind, op::Clamp>) return a(x.min, x.max);
  if constexpr (kIsOneOf<Kind, op::Quantize>) return a(x.quantization, x.dtype, x.min, x.max);
  if constexpr (kIsOneOf<Kind, op::Dequantize>) return a(x.quantization);
  if constexpr (kIsOneOf<Kind, op::DequantizeBlocks>) return a(x.axis, x.block, x.bits, x.may_round_input);
  if constexpr (kIsOneOf<Kind, op::Conv>) return a(x.window, x.groups, x.dense, x.integer);
  if constexpr (kIsOneOf<Kind, op::Pool>) return a(x.kind, x.window, x.divisors);
  if constexpr (kIsOneOf<Kind, op::Reduce>) return a(x.kind, x.first_axis, x.end_axis);
  if constexpr (kIsOneOf<Kind, op::ArgExtreme>) return a(x.axis, x.minimum, x.last);
  if constexpr (kIsOneOf<Kind, op::Resize>) return a(x.taps);
  if constexpr (kIsOneOf<Kind, op::Reshape>) return a(x.shape);
  if constexpr (kIsOneOf<Kind, op::Transpose>) return a(x.permutation);
  if constexpr (kIsOneOf<Kind, op::Slice>) return a(x.starts, x.steps, x.shape);
  if constexpr (kIsOneOf<Kind, op::Pad>) return a(x.before, x.after);
  if constexpr (kIsOneOf<Kind, op::Concat, op::Gather, op::CumulativeSum>) return a(x.axis);
  if constexpr (kIsOneOf<Kind, op::GatherNd>) return a(x.batch_axes);
  if constexpr (kIsOneOf<Kind, op::ScatterNd>) return a(x.combine);
  if constexpr (kIsOneOf<Kind, op::TopK>) return a(x.k, x.largest);
  if constexpr (kIsOneOf<Kind, op::NonMaxSuppression>) return a(x.max_per_class, x.centered_boxes);
  if constexpr (kIsOneOf<Kind, op::SelectDetections>) {
    return a(x.max_detections, x.classes_per_detection, x.detections_per_class, x.per_class, x.score_threshold,
             x.iou_threshold);
  }
  if constexpr (kIsOneOf<Kind, op::LoopStart>) return a(x.turns, x.sequences);
  if constexpr (kIsOneOf<Kind, op::LoopEnd>) return a(x.turns);
  if constexpr (kIsOneOf<Kind, op::ReadState, op::WriteState>) return a(x.offset);
  return kIsOneOf<Kind, op::MatMul, op::Unfolded>;
}

template <typename Enum>
constexpr Enum LastOf() {
  if constexpr (std::is_same_v<Enum, DType>) return static_cast<DType>(kDTypes - 1);
  if constexpr (std::is_same_v<Enum, Opcode>) return Opcode::kSelect;
  if constexpr (std::is_same_v<Enum, op::Pool::Kind>) return op::Pool::kAverage;
  if constexpr (std::is_same_v<Enum, op::Reduce::Kind>) return op::Reduce::kMinOrNan;
}

class Writer {
 public:
  explicit Writer(v1::ModelStructure::Operator& written) : written_(written) {}

  bool operator()(auto&... fields) { return (Write(fields) && ...); }

  // A value for each channel: how many, the lowest and the highest.
  template <typename Value>
  bool Channels(std::vector<Value>& values) {
    if (values.empty()) return false;
    int64_t count = std::ssize(values);
    auto [lowest, highest] = std::ranges::minmax(values);
    // With one scale for all, that of a bias stays the product of its layer's input's and weights'.
    if constexpr (std::is_same_v<Value, float>) lowest = highest;
    return (*this)(count, lowest, highest);
  }

 private:
  template <typename Value>
  bool Write(std::vector<Value>& list) {
    written_.add_settings(std::ssize(list));
    return std::ranges::all_of(list, [&](Value& value) { return Write(value); });
  }
  template <typename Value, size_t kCount>
  bool Write(std::array<Value, kCount>& list) {
    return std::ranges::all_of(list, [&](Value& value) { return Write(value); });
  }
  template <typename Value>
  bool Write(std::optional<Value>& value) {
    written_.add_settings(value ? 1 : 0);
    return !value || Write(*value);
  }
  template <typename Value>
  bool Write(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      return Fields(*this, value);
    } else if constexpr (std::is_same_v<Value, float>) {
      written_.add_settings(std::bit_cast<int32_t>(value));
    } else {
      written_.add_settings(static_cast<int64_t>(value));
    }
    return true;
  }

  v1::ModelStructure::Operator& written_;
};

class Reader {
 public:
  explicit Reader(const v1::ModelStructure::Operator& written)
      : rest_(written.settings().data(), written.settings_size()) {}

  bool operator()(auto&... fields) { return (Read(fields) && ...); }
  bool is_done() const { return rest_.empty(); }

  template <typename Value>
  bool Channels(std::vector<Value>& values) {
    int64_t count = 0;
    Value lowest = 0;
    Value highest = 0;
    if (!(*this)(count, lowest, highest) || count < 1 || count > kMaxChannels) return false;
    values.assign(count, highest);
    values.front() = lowest;
    return true;
  }

 private:
  template <typename Value>
  bool Read(std::vector<Value>& list) {
    int64_t count = 0;
    if (!Read(count) || count < 0 || count > std::ssize(rest_)) return false;
    list.resize(count);
    return std::ranges::all_of(list, [&](Value& value) { return Read(value); });
  }
  template <typename Value, size_t kCount>
  bool Read(std::array<Value, kCount>& list) {
    return std::ranges::all_of(list, [&](Value& value) { return Read(value); });
  }
  template <typename Value>
  bool Read(std::optional<Value>& value) {
    bool is_there = false;
    return Read(is_there) && (!is_there || Read(value.emplace()));
  }
  template <typename Value>
  bool Read(Value& value) {
    if constexpr (std::is_class_v<Value>) {
      return Fields(*this, value);
    } else {
      if (rest_.empty()) return false;
      const int64_t number = rest_.front();
      rest_ = rest_.subspan(1);
      if constexpr (std::is_same_v<Value, float>) {
        value = std::bit_cast<float>(static_cast<int32_t>(number));
      } else {
        if constexpr (std::is_enum_v<Value>) {
          if (number < 0 || number > static_cast<int64_t>(LastOf<Value>())) return false;
        }
        value = static_cast<Value>(number);
      }
      return true;
    }
  }

  std::span<const int64_t> rest_;
};

template <size_t kIndex = 0>
std::optional<Op> OpOfKind(int64_t kind) {
  if constexpr (kIndex < std::variant_size_v<Op>) {
    return std::cmp_equal(kind, kIndex) ? Op(std::in_place_index<kIndex>) : OpOfKind<kIndex + 1>(kind);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<v1::ModelStructure::Operator> WriteOperator(Op op) {
  v1::ModelStructure::Operator written;
  written.set_kind(static_cast<int32_t>(op.index()));
  Writer writer(written);
  if (std::visit(writer, op)) return written;
  return Unsupported("a structure cannot hold the operator ", Name(op));
}

absl::StatusOr<Op> ReadOperator(const v1::ModelStructure::Operator& written) {
  std::optional<Op> op = OpOfKind(written.kind());
  Reader reader(written);
  if (!op || !std::visit(reader, *op) || !reader.is_done()) return Invalid("an operator is malformed");
  return *std::move(op);
}

}  // namespace hone::structure
