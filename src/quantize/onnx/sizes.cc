#include "src/quantize/onnx/sizes.h"

#include "src/base/arithmetic.h"

namespace hone::quantize {

OnnxSizes::OnnxSizes(OnnxWriter& writer)
    : writer_(writer),
      value_of_({
          .constant = [this](int64_t value) { return writer_.Ints({value}); },
          .symbol = [this](const Size::Atom& symbol) { return symbols_.at(symbol.number)(); },
          .add = [this](const std::string& a, const std::string& b) { return Add("Add", {a, b}); },
          .multiply = [this](const std::string& a, const std::string& b) { return Add("Mul", {a, b}); },
          .apply =
              [this](const Size::Atom& atom, const std::string& a, const std::string& b) {
                if (atom.kind == Size::Atom::kQuotient) return Quotient(atom, a, b);
                return Add(atom.kind == Size::Atom::kMin ? "Min" : "Max", {a, b});
              },
      }) {}

void OnnxSizes::AddInput(const std::string& name, const IntList& open_axes) {
  for (int64_t axis = 0; axis < std::ssize(open_axes); ++axis) {
    const auto symbol = static_cast<int>(open_axes[axis]);
    if (symbol >= 0 && !symbols_.contains(symbol)) DefineAsAxis(symbol, name, axis);
  }
}

void OnnxSizes::DefineAsAxis(int symbol, const std::string& tensor, int64_t axis) {
  symbols_[symbol] = [=, this] { return Add("Gather", {Add("Shape", {tensor}), writer_.Ints({axis})}); };
}

void OnnxSizes::EndBody() {
  std::tie(value_of_, open_lists_) = std::move(outside_.back());
  outside_.pop_back();
}

void OnnxSizes::Define(int symbol, const std::string& scalar) {
  symbols_[symbol] = [=, this] { return Add("Reshape", {scalar, writer_.Ints({1})}); };
}

// ONNX's Div truncates, and fails on 0. Ours rounds down, and gives 0.
std::string OnnxSizes::Quotient(const Size::Atom& atom, const std::string& a, const std::string& b) {
  if (atom.b.least() > 0 && atom.a.least() >= 0) return Add("Div", {a, b});
  if (atom.b.known() && atom.b.least() > 0 && atom.a.least() > -kMaxTensorBytes) {
    const int64_t lift = CeilDiv(-atom.a.least(), atom.b.known_value());
    return Add("Sub", {Add("Div", {value_of_(atom.a + atom.b * lift), b}), writer_.Ints({lift})});
  }
  const std::string is_zero = Add("Equal", {b, writer_.Ints({0})});
  const std::string divisor = Add("Where", {is_zero, writer_.Ints({1}), b});
  return Add("Where", {is_zero, b, Add("Div", {Add("Sub", {a, Add("Mod", {a, divisor})}), divisor})});
}

std::string OnnxSizes::List(const SizeList& sizes) {
  if (sizes.known()) return writer_.Ints(sizes.known_values());
  if (const auto found = open_lists_.find(sizes); found != open_lists_.end()) return found->second;
  std::vector<std::string> parts;
  for (const Size& size : sizes) parts.push_back(value_of_(size));
  return open_lists_[sizes] =
             parts.size() == 1 ? parts[0] : writer_.Add("Concat", parts, {{"axis", int64_t{0}}}, /*leads=*/false);
}

std::string OnnxSizes::Reshaped(const std::string& x, const SizeList& shape, bool leads) {
  // With only one size open, the shape can be a constant.
  SizeList written = shape;
  const auto open = std::ranges::find_if_not(written, &Size::known);
  if (open != written.end()) *open = -1;
  if (written.known() && std::ranges::count(written, Size(0)) == 0)
    return writer_.Add("Reshape", {x, List(written)}, {}, leads);
  return writer_.Add("Reshape", {x, List(shape)}, {{"allowzero", int64_t{1}}}, leads);
}

}  // namespace hone::quantize
