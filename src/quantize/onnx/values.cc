#include "src/quantize/onnx/values.h"

#include <algorithm>

#include "src/model/reference/reference.h"

namespace hone::quantize {

OnnxValues::Form OnnxValues::FormFor(TensorId id) const {
  const bool forms_are_equal = rounding_.plan.only_integers.contains(id) && !rounding_.factors.contains(id);
  return forms_are_equal || (reader_ != nullptr && rounding_.plan.ReadsIntegers(*reader_, id)) ? Form::kInteger
                                                                                               : Form::kReal;
}

const std::array<std::string, 2>& OnnxValues::ParametersOf(TensorId id) {
  const Quantization& q = rounding_.scales.at(id);
  if (!parameters_.contains(id))
    parameters_[id] = {writer_.Constant(Array::FromFloats({}, q.scales)),
                       writer_.Constant(Array::FromInts(rounding_.dtype, {}, q.zero_points))};
  return parameters_.at(id);
}

std::string OnnxValues::Round(TensorId id, const std::string& name) {
  if (!rounding_.scales.contains(id)) return name;
  const auto& [scale, zero_point] = ParametersOf(id);
  return Add("DequantizeLinear", {Add("QuantizeLinear", {name, scale, zero_point}), scale, zero_point});
}

std::string OnnxValues::AsMade(TensorId id, const std::string& unmoved) {
  return rounding_.plan.made_as_integers.contains(id) ? Round(id, unmoved) : unmoved;
}

std::string OnnxValues::RoundToSixteenBits(const std::string& name, const Quantization& quantization) {
  const std::string scale = writer_.Constant(Array::FromFloats({}, quantization.scales));
  const std::string zero_point = writer_.Constant(Array::FromInts(DType::kUInt16, {}, quantization.zero_points));
  return Add("DequantizeLinear", {Add("QuantizeLinear", {name, scale, zero_point}), scale, zero_point});
}

std::string OnnxValues::TimesChannels(TensorId id, const std::string& name,
                                      const std::function<float(float factor)>& multiplier) {
  if (!rounding_.factors.contains(id)) return name;
  std::vector<float> multipliers = rounding_.factors.at(id);
  std::ranges::transform(multipliers, multipliers.begin(), multiplier);
  return TimesChannels({name, OrderOf(id)}, multipliers);
}

std::string OnnxValues::TimesChannels(const OnnxValue& value, const std::vector<float>& multipliers) {
  // The channels are the graph's last axis, and broadcast over those that follow them in the file.
  Shape shape(value.order.end() - std::ranges::max_element(value.order), 1);
  shape[0] = std::ssize(multipliers);
  return Add("Mul", {value.name, writer_.Constant(Array::FromFloats(shape, multipliers))});
}

std::string OnnxValues::ChangeFactors(TensorId from, TensorId to, const OnnxValue& value) {
  const std::span<const float> before = FactorsOf(rounding_.factors, from);
  const std::span<const float> after = FactorsOf(rounding_.factors, to);
  if (before.empty() && after.empty()) return value.name;
  const std::vector<float> ones(after.size(), 1);
  return TimesChannels(value, Equalized(before.empty() ? ones : before, after));
}

const std::vector<std::string>& OnnxValues::ReadRoundedDynamically(TensorId id) {
  std::vector<std::string>& names = rounded_dynamically_[id];
  if (!names.empty()) return names;
  const Shape order = OrderOf(id);
  std::string x = TimesChannels(id, Read(id, order), [](float factor) { return 1 / factor; });
  if (!std::ranges::is_sorted(order))
    x = writer_.Add("Transpose", {x}, {{"perm", InversePermutation(order)}}, /*leads=*/false);
  return names = writer_.AddWithOutputs("DynamicQuantizeLinear", {x}, {}, 3, /*leads=*/false);
}

void OnnxValues::Define(TensorId id, OnnxValue value, bool already_rounded) {
  if (rounding_.plan.made_as_integers.contains(id) || already_rounded)
    names_[{id, Form::kInteger, value.order}] = already_rounded ? value.name : Round(id, value.name);
  made_[id] = std::move(value);
}

void OnnxValues::BeginBody() {
  sizes_.BeginBody();
  outside_.emplace_back(names_, rounded_dynamically_);
}

void OnnxValues::EndBody() {
  sizes_.EndBody();
  std::tie(names_, rounded_dynamically_) = std::move(outside_.back());
  outside_.pop_back();
}

Shape OnnxValues::OrderOf(TensorId id) const {
  return made_.contains(id) ? made_.at(id).order : Iota(graph_.type(id).rank());
}

std::string OnnxValues::Read(TensorId id, Form form, const Shape& order) {
  if (!names_.contains({id, form, order})) {
    std::string name = made_.contains(id) && order == OrderOf(id) ? Derive(id, form) : Rearrange(id, form, order);
    names_[{id, form, order}] = std::move(name);
  }
  return names_.at({id, form, order});
}

// In the tensor's own order. The integer form of one that is made so is there already.
std::string OnnxValues::Derive(TensorId id, Form form) {
  const auto& [made, order] = made_.at(id);
  if (form == Form::kReal) {
    const bool has_real_values =
        !rounding_.plan.only_integers.contains(id) && !rounding_.plan.made_as_integers.contains(id);
    return has_real_values ? made : TimesChannels(id, Read(id, Form::kInteger, order), std::identity());
  }
  if (!rounding_.factors.contains(id)) return Round(id, made);
  // The multiply that equalizes also divides by the scale, which saves a division for each value.
  const float step = rounding_.scales.at(id).scale();
  const std::string in_steps = TimesChannels(id, made, [&](float factor) { return 1 / (factor * step); });
  const auto& [scale, zero_point] = ParametersOf(id);
  const std::string one = writer_.Constant(Array::FromFloats({}, {1}));
  return Add("DequantizeLinear", {Add("QuantizeLinear", {in_steps, one, zero_point}), scale, zero_point});
}

std::string OnnxValues::Rearrange(TensorId id, Form form, const Shape& order) {
  const auto keep_form = [&](const std::string& moved) { return form == Form::kInteger ? Round(id, moved) : moved; };
  SizeList shape = graph_.type(id).shape;
  const bool grows = order.size() > shape.size();
  const Shape plain = Iota(std::ssize(shape));
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  if (const Array* constant = graph_.constant(id))
    return keep_form(
        writer_.Constant(Evaluate(op::Transpose{order}, {constant->Reshaped(shape.known_values())})->front()));
  if (grows && std::ranges::is_sorted(order)) return keep_form(sizes_.Reshaped(Read(id, form, plain), shape));
  const Shape from = grows ? Iota(std::ssize(order)) : OrderOf(id);
  return keep_form(writer_.Add("Transpose", {Read(id, form, from)},
                               {{"perm", Permuted(InversePermutation(from), order)}}, /*leads=*/false));
}

}  // namespace hone::quantize
