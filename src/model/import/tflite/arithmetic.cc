// TFLite's elementwise operators.
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/elementwise.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

template <typename Table>
TfliteConverter Activated(Opcode op) {
  return [op](Call n) {
    TfliteOptions& options = n.options<Table>();
    if (op == Opcode::kAdd || op == Opcode::kSub) options.Ignore({"power_of_two_scales"});  // It picks a kernel.
    return TensorIds{n.Activate(n.b.Binary(op, n.in(0), n.in(1)), options)};
  };
}

}  // namespace

void AddTfliteArithmetic(TfliteConverters& c) {
  for (const ElementwiseOperator& shared : ElementwiseOperators()) {
    if (shared.tflite_name != nullptr)
      c[shared.tflite_name] = [&shared](Call n) { return TensorIds{shared.convert(n)}; };
  }
  c["ADD"] = Activated<tfl::Add>(Opcode::kAdd);
  c["SUB"] = Activated<tfl::Sub>(Opcode::kSub);
  c["MUL"] = Activated<tfl::Mul>(Opcode::kMul);
  c["DIV"] = Activated<tfl::Div>(Opcode::kDiv);
  // The importer reads sparse tensors and converts every result to its declared type, which is all that these do.
  c["QUANTIZE"] = c["DEQUANTIZE"] = [](Call n) {
    // An input with a scale arrives here as float32. The runtime would take a missing one for 0.
    if (!IsReal(n.b.dtype(n.in(0)))) n.b.Fail(Invalid("its input is ", Name(n.b.dtype(n.in(0))), " without a scale"));
    return TensorIds{n.in(0)};
  };
  c["DENSIFY"] = [](Call n) { return TensorIds{n.in(0)}; };
  c["STABLEHLO_COMPOSITE"] = [](Call n) { return n.all(); };
  c["CAST"] = [](Call n) {
    n.options<tfl::Cast>().Ignore({"input_type", "output_type"});  // The runtime goes by the tensors.
    return TensorIds{n.in(0)};
  };
  c["LEAKY_RELU"] = [](Call n) {
    const float alpha = n.options<tfl::LeakyRelu>().Float("alpha");
    return TensorIds{n.b.Map(n.in(0), [&](Expr x) { return LeakyRelu(x, x.Constant(alpha)); })};
  };
  c["GELU"] = [](Call n) {
    return TensorIds{n.b.Map(n.in(0), [&](Expr x) { return Gelu(x, n.options<tfl::Gelu>().Flag("approximate")); })};
  };
  c["SELECT"] = [where = c["SELECT_V2"]](Call n) {  // Here a condition with one axis chooses whole rows.
    SizeList shape = n.b.shape(n.in(0));
    if (shape.size() == 1 && n.b.rank(n.in(1)) > 1) shape.resize(n.b.rank(n.in(1)), 1);
    return where({n.b, {n.b.Reshape(n.in(0), shape), n.in(1), n.in(2)}, n.details});
  };
}

}  // namespace hone
