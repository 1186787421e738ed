#include "src/quantize/onnx/values.h"

#include <algorithm>

#include "src/model/reference/reference.h"

namespace hone::quantize {

const Quantization* OnnxValues::ScaleOf(TensorId id) const {
  const auto found = activations_.scales.find(id);
  return found == activations_.scales.end() ? nullptr : &found->second;
}

std::string OnnxValues::RoundLike(TensorId id, const std::string& name) {
  const Quantization* q = ScaleOf(id);
  if (q == nullptr) return name;
  if (!parameters_.contains(id))
    parameters_[id] = {writer_.Constant(Array::FromFloats({}, q->scales)),
                       writer_.Constant(Array::FromInts(activations_.dtype, {}, q->zero_points))};
  const auto& [scale, zero_point] = parameters_.at(id);
  const std::string stored = writer_.Add("QuantizeLinear", {name, scale, zero_point}, {}, /*leads=*/false);
  return writer_.Add("DequantizeLinear", {stored, scale, zero_point}, {}, /*leads=*/false);
}

const std::vector<std::string>& OnnxValues::ReadRoundedDynamically(TensorId id) {
  std::vector<std::string>& names = rounded_dynamically_[id];
  if (names.empty()) names = writer_.AddWithOutputs("DynamicQuantizeLinear", {Read(id)}, {}, 3, /*leads=*/false);
  return names;
}

void OnnxValues::Define(TensorId id, OnnxValue value, bool already_rounded) {
  names_[{id, value.order}] = already_rounded ? value.name : RoundLike(id, value.name);
  made_in_[id] = std::move(value.order);
}

Shape OnnxValues::OrderOf(TensorId id) const {
  return made_in_.contains(id) ? made_in_.at(id) : Iota(graph_.type(id).rank());
}

std::string OnnxValues::Read(TensorId id, const Shape& order) {
  if (!names_.contains({id, order})) names_[{id, order}] = Rearrange(id, order);
  return names_.at({id, order});
}

std::string OnnxValues::Rearrange(TensorId id, const Shape& order) {
  SizeList shape = graph_.type(id).shape;
  const bool grows = order.size() > shape.size();
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  if (const Array* constant = graph_.constant(id))
    return RoundLike(
        id, writer_.Constant(Evaluate(op::Transpose{order}, {constant->Reshaped(shape.known_values())})->front()));
  if (grows && std::ranges::is_sorted(order)) return RoundLike(id, sizes_.Reshaped(Read(id), shape));
  const Shape from = grows ? Iota(std::ssize(order)) : OrderOf(id);
  return RoundLike(id, writer_.Add("Transpose", {Read(id, from)}, {{"perm", Permuted(InversePermutation(from), order)}},
                                   /*leads=*/false));
}

}  // namespace hone::quantize
