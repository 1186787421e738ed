// ONNX's quantized operators, those of com.microsoft included. Most become Dequantize, the float operator, Quantize.
#include "src/base/arithmetic.h"
#include "src/model/builder/blocks.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// Whether parameters of this shape vary along no other axis of the stored tensor than `axis`.
bool VariesOnlyAlong(const SizeList& parameters, const TensorType& stored, int64_t axis) {
  if (parameters.size() <= 1 || Product(parameters) == 1) return true;
  const int64_t own_axis = std::ssize(parameters) + (axis < 0 ? axis : axis - stored.rank());
  return own_axis >= 0 && own_axis < std::ssize(parameters) && parameters[own_axis] == Product(parameters);
}

// The scale at input `first` and the zero point after it, if both are constants along one axis.
std::optional<Quantization> KnownQuantization(Call n, size_t first, const TensorType& stored, int64_t axis) {
  if (!n.b.IsKnown(n.in(first)) || (n.has(first + 1) && !n.b.IsKnown(n.in(first + 1))) || !n.b.ok())
    return std::nullopt;
  if (!VariesOnlyAlong(n.b.shape(n.in(first)), stored, axis)) return std::nullopt;
  absl::StatusOr<Quantization> q =
      MakeQuantization(n.Known(first).Floats(), n.has(first + 1) ? n.Ints(first + 1) : Shape(), axis, stored);
  if (q.ok()) return *std::move(q);
  n.b.Fail(q.status());
  return std::nullopt;
}

// Input `index` (0 if it is absent) as `dtype`, shaped to broadcast along `axis` of x.
TensorId Along(Call n, size_t index, DType dtype, TensorId x, int64_t axis) {
  if (!n.has(index)) return n.b.Scalar(dtype, 0);
  const TensorId parameter = n.b.Convert(n.in(index), dtype);
  if (n.b.type(parameter).elements() == 1) return n.b.Reshape(parameter, {});
  if (n.b.rank(parameter) > 1) return parameter;
  Shape shape(std::max<int64_t>(n.b.rank(x) - ResolveAxis(n.b, axis, n.b.rank(x)).value_or(0), 1), 1);
  shape[0] = -1;
  return ReshapeInferring(n.b, parameter, shape);
}

// Input `index` minus the zero point at input `zero_point`, in int32.
TensorId Centered(Call n, size_t index, size_t zero_point, int64_t axis) {
  return n.b.Binary(Opcode::kSub, n.b.Convert(n.in(index), DType::kInt32),
                    Along(n, zero_point, DType::kInt32, n.in(index), axis));
}

// Of the tensor, scale and zero point that start at input `first`.
TensorId Dequantized(Call n, size_t first, int64_t axis = 1) {
  const TensorId x = n.in(first);
  if (const auto q = KnownQuantization(n, first + 1, n.b.type(x), axis)) return n.b.Dequantize(x, *q);
  return n.b.Binary(Opcode::kMul, n.b.Convert(Centered(n, first, first + 2, axis), DType::kFloat32),
                    Along(n, first + 1, DType::kFloat32, x, axis));
}

TensorId RoundAndShift(GraphBuilder& b, TensorId quotient, TensorId zero_point, ElementType type) {
  return b.Map(quotient, zero_point, [&](Expr steps, Expr shift) {
    return RoundInto(Round(steps) + shift, {type.held, 0, type.lowest(), type.highest()});
  });
}

TensorId QuantizeAtRunTime(GraphBuilder& b, TensorId x, TensorId scale, TensorId zero_point, ElementType type) {
  return RoundAndShift(b, b.Binary(Opcode::kDiv, x, scale), zero_point, type);
}

bool CanQuantizeTo(GraphBuilder& b, ElementType type) {
  if (SizeOf(type.held) > 2 || type.held == DType::kBool)
    b.Fail(Unsupported("values cannot be quantized as ", type.name()));
  return b.ok();
}

// With the scale at input `first` and the zero point after it, whose type overrides `type`.
TensorId Quantized(Call n, TensorId x, size_t first, ElementType type, int64_t axis = 1) {
  if (n.has(first + 1)) type = n.TypeOfInput(first + 1);
  if (!CanQuantizeTo(n.b, type)) return kNoTensor;
  n.SetResultType(type);
  x = n.b.Convert(x, DType::kFloat32);
  if (const auto q = KnownQuantization(n, first, {type.held, n.b.shape(x)}, axis)) return QuantizeTo(n.b, x, *q, type);
  return QuantizeAtRunTime(n.b, x, Along(n, first, DType::kFloat32, x, axis),
                           Along(n, first + 1, DType::kFloat32, x, axis), type);
}

// Nothing if the attribute is absent or 0.
std::optional<ElementType> TypeInAttribute(Call n, const std::string& name) {
  if (n.Int(name, 0) == 0) return std::nullopt;
  const absl::StatusOr<ElementType> type = OnnxElementType(n.Int(name, 0));
  n.b.Fail(type.status());
  return type.value_or(ElementType());
}

// The axis and the size of QuantizeLinear's or DequantizeLinear's blocks, if it has them and its scales fit them.
std::optional<op::DequantizeBlocks> BlocksOf(Call n) {
  const int64_t block = n.Int("block_size", 0);
  SizeList shape = n.b.shape(n.in(0));
  if (block == 0 || n.b.type(n.in(1)).elements() == 1) return std::nullopt;
  const std::optional<int64_t> axis = ResolveAxis(n.b, n.Int("axis", 1), std::ssize(shape));
  if (!axis) return std::nullopt;
  if (block > 0 && block <= kMaxTensorBytes) shape[*axis] = CeilDivide(shape[*axis], block);
  if (block > 0 && block <= kMaxTensorBytes && n.b.shape(n.in(1)) == shape &&
      (!n.has(2) || n.b.shape(n.in(2)) == shape))
    return op::DequantizeBlocks{*axis, block};
  n.b.Fail(
      Invalid("its scales or zero points do not fit shape ", ToString(n.b.shape(n.in(0))), " in blocks of ", block));
  return std::nullopt;
}

// Without `precision`, onnxruntime divides in float32 whatever the scale's type, and so does hone.
TensorId QuantizeLinear(Call n) {
  GraphBuilder& b = n.b;
  n.Ignore({"saturate"});  // It is for float8 alone.
  const ElementType stated = TypeInAttribute(n, "output_dtype").value_or(ElementType{DType::kUInt8});
  const ElementType precision = TypeInAttribute(n, "precision").value_or(ElementType());
  const int64_t axis = n.Int("axis", 1);
  const std::optional<op::DequantizeBlocks> blocks = BlocksOf(n);
  if (!blocks && precision == ElementType()) return Quantized(n, n.in(0), 1, stated, axis);

  const ElementType type = n.has(2) ? n.TypeOfInput(2) : stated;
  if (!IsReal(precision.held)) b.Fail(Invalid("its precision is ", precision.name()));
  if (!CanQuantizeTo(b, type)) return kNoTensor;
  n.SetResultType(type);
  const auto parameter = [&](size_t index) {
    const TensorId given = Along(n, index, DType::kFloat32, n.in(0), axis);
    return blocks && n.has(index)
               ? RepeatOverBlocks(b, given, blocks->axis, blocks->block, b.shape(n.in(0))[blocks->axis])
               : given;
  };
  const TensorId x = CastTo(b, n.in(0), precision);
  const TensorId quotient = CastTo(b, b.Binary(Opcode::kDiv, x, CastTo(b, parameter(1), precision)), precision);
  return RoundAndShift(b, b.Convert(b.Map(quotient, Round), DType::kFloat32), parameter(2), type);
}

TensorId DequantizeLinear(Call n) {
  GraphBuilder& b = n.b;
  const ElementType result = TypeInAttribute(n, "output_dtype").value_or(n.TypeOfInput(1));
  if (!IsFloat(result.held)) b.Fail(Unsupported("values cannot be dequantized as ", result.name()));
  n.SetResultType(result);
  std::optional<op::DequantizeBlocks> blocks = BlocksOf(n);
  if (!blocks) return Dequantized(n, 0, n.Int("axis", 1));
  blocks->bits = n.TypeOfInput(0).is_narrow_integer() ? 4 : 8;
  const TensorId zero_points = n.has(2) ? n.in(2) : b.Constant(Array({b.dtype(n.in(0)), b.Fixed(b.shape(n.in(1)))}));
  return DequantizeBlocks(b, *blocks, n.in(0), n.in(1), zero_points);
}

TensorIds DynamicQuantizeLinear(Call n) {
  GraphBuilder& b = n.b;
  // The range of each row can be found in the pass that makes the row.
  constexpr int64_t kShortestRow = 16;
  const bool by_rows = b.rank(n.in(0)) > 1 && b.shape(n.in(0)).back().most() >= kShortestRow;
  const Shape row_axes = by_rows ? Shape{-1} : Shape();
  const TensorId lows = Reduce(b, op::Reduce::kMin, n.in(0), row_axes);
  const TensorId highs = Reduce(b, op::Reduce::kMax, n.in(0), row_axes);
  const auto over_all = [&](op::Reduce::Kind kind, TensorId x) {
    return Reduce(b, kind, ReshapeInferring(b, x, {-1}), {0}, /*keep_axes=*/false);
  };
  const TensorId low = b.Map(over_all(op::Reduce::kMin, lows), [](Expr x) { return Min(x, 0); });
  const TensorId high = b.Map(over_all(op::Reduce::kMax, highs), [](Expr x) { return Max(x, 0); });
  const TensorId scale =
      b.Map(low, high, [](Expr l, Expr h) { return Select(Equal(l, h), l.Constant(1), (h - l) / 255); });
  const TensorId zero_point = b.Map(low, scale, [](Expr l, Expr s) { return RoundInto(0 - l / s, OutputRange()); });
  return {QuantizeAtRunTime(b, n.in(0), scale, b.Convert(zero_point, DType::kFloat32), {DType::kUInt8}), scale,
          zero_point};
}

// The int32 bias of a quantized product, whose unit is the scale at input 1 times the scale at input 4.
std::optional<TensorId> ProductBias(Call n, size_t index, float alpha = 1) {
  if (!n.has(index)) return std::nullopt;
  const TensorId input_scale = n.b.Map(n.in(1), [&](Expr scale) { return scale * alpha; });
  const TensorId units = ReshapeInferring(n.b, n.b.Binary(Opcode::kMul, input_scale, n.in(4)), {-1});
  const std::optional<Array> known = n.b.Value(units);
  const SizeList shape = n.b.shape(n.in(index));
  const bool has_each_column = known && (known->size() == 1 || (!shape.empty() && shape.back() == known->size()));
  if (!known || !has_each_column || known->size() == 0)
    return n.b.Binary(Opcode::kMul, n.b.Convert(n.in(index), DType::kFloat32), units);
  return n.b.Dequantize(n.in(index),
                        {known->Floats(), Shape(known->size()), known->size() == 1 ? 0 : n.b.rank(n.in(index)) - 1});
}

bool HasConstantWeights(Call n) { return n.b.IsKnown(n.in(1)) && (!n.has(3) || n.b.IsKnown(n.in(3))); }

bool MultipliesBytes(Call n) { return IsByte(n.b.dtype(n.in(0))) && IsByte(n.b.dtype(n.in(1))); }

// Those at input `index`, if there are any, as Bytes has them.
std::optional<TensorId> ZeroPointsAlong(Call n, size_t index, TensorId x, int64_t axis) {
  return n.has(index) ? std::optional(Along(n, index, DType::kInt32, x, axis)) : std::nullopt;
}

// ConvInteger and MatMulInteger. `product` multiplies an input by the weights, with these zero points if they are
// given. A zero point z that is known only at run time is taken out afterwards, as z times the sum of each filter.
TensorId IntegerProduct(
    Call n, int64_t input_axis, int64_t weight_axis, bool fits_kernels,
    const std::function<TensorId(TensorId, TensorId, const std::optional<IntegerOperands>&)>& product) {
  GraphBuilder& b = n.b;
  const bool one_input_zero_point = !n.has(2) || b.type(n.in(2)).elements() == 1;
  if (!fits_kernels || !HasConstantWeights(n) || !one_input_zero_point) {
    return product(Centered(n, 0, 2, input_axis), Centered(n, 1, 3, weight_axis), std::nullopt);
  }
  const int64_t filter_axis = weight_axis < 0 ? b.rank(n.in(1)) - 1 : 0;
  const absl::StatusOr<Quantization> weights =
      MakeQuantization({1}, n.has(3) ? n.Ints(3) : Shape(), weight_axis, b.type(n.in(1)));
  if (!weights.ok()) return b.Fail(weights.status());
  IntegerOperands integer = {.conv = {.weight_zero_points = weights->zero_points}};
  integer.conv.weight_zero_points.resize(b.Fixed(b.shape(n.in(1))[filter_axis]), weights->zero_point());
  if (n.has(2) && b.dtype(n.in(2)) != b.dtype(n.in(0)))
    return b.Fail(Invalid("its input and its zero point differ in type"));
  if (!n.has(2) || b.IsKnown(n.in(2))) {
    integer.conv.input_zero_point = n.has(2) ? n.Int(2) : 0;
    return product(n.in(0), n.in(1), integer);
  }
  integer.padding = n.in(2);
  Shape summed = Iota(b.rank(n.in(1)));
  summed.erase(summed.begin() + filter_axis);
  const TensorId sums = Squeeze(b, Reduce(b, op::Reduce::kSum, Centered(n, 1, 3, weight_axis), summed), {summed[0]});
  return b.MapAll({product(n.in(0), n.in(1), integer), Along(n, 2, DType::kInt32, n.in(0), 0), sums},
                  [](const std::vector<Expr>& in) { return in[0] - in[1] * in[2]; });
}

TensorId ConvInteger(Call n) {
  constexpr int64_t kMostTaps = 64;
  const SizeList filter = n.b.shape(n.in(1));
  const auto has_few_axes = [&](size_t index, int64_t most) { return !n.has(index) || n.b.rank(n.in(index)) <= most; };
  if (!HasConstantWeights(n) && MultipliesBytes(n) && n.Int("group", 1) == 1 && filter.size() >= 3 && filter.known() &&
      Product(filter, 2).most() <= kMostTaps && (!n.has(2) || n.b.type(n.in(2)).elements() == 1) &&
      has_few_axes(3, 1)) {
    const std::array zero_points = {ZeroPointsAlong(n, 2, n.in(0), -1), ZeroPointsAlong(n, 3, n.in(1), -1)};
    return OnnxConv(n, n.in(0), n.in(1), std::nullopt, IntegerOperands{.arriving = zero_points});
  }
  return IntegerProduct(n, 1, 0, n.b.rank(n.in(0)) >= 3 && n.b.rank(n.in(1)) >= 3,
                        [&](TensorId x, TensorId weights, const auto& integer) {
                          return OnnxConv(n, x, weights, std::nullopt, integer);
                        });
}

TensorId MatMulInteger(Call n) {
  const bool is_a_layer = HasConstantWeights(n) && n.b.rank(n.in(1)) == 2;
  if (!is_a_layer && MultipliesBytes(n) && n.b.rank(n.in(0)) >= 2 && n.b.rank(n.in(1)) >= 2) {
    return MatMulOfBytes(n.b, {n.in(0), ZeroPointsAlong(n, 2, n.in(0), -2)},
                         {n.in(1), ZeroPointsAlong(n, 3, n.in(1), -1)});
  }
  return IntegerProduct(n, -2, -1, n.b.rank(n.in(0)) >= 1 && n.b.rank(n.in(1)) == 2,
                        [&](TensorId x, TensorId weights, const auto& integer) {
                          if (!integer) return MatMul(n.b, x, weights);
                          return Conv(n.b, {.dense = true, .integer = integer->conv}, x,
                                      Unsqueeze(n.b, SwapLastAxes(n.b, weights), {1, 2}), std::nullopt);
                        });
}

TensorId DynamicQuantizeMatMul(Call n) {
  const TensorIds left = DynamicQuantizeLinear(n);
  return MatMulIntegerToFloat(n.WithInputs({left[0], n.in(1), left[1], n.in(2), left[2],
                                            n.optional(3).value_or(kNoTensor), n.optional(4).value_or(kNoTensor)}));
}

// Runs a float operator with this node's attributes. With `channels_last`, its first input and its result are
// transposed.
TensorId Apply(const OnnxConverter& convert, Call n, TensorIds inputs) {
  const bool channels_last = n.Flag("channels_last");
  if (channels_last) inputs[0] = MoveAxis(n.b, inputs[0], -1, 1);
  OnnxNode inner = n.WithInputs(inputs);
  inner.opset = n.Int("opset", std::max<int64_t>(n.opset, 13));
  const TensorId result = n.b.ok() ? convert(inner).front() : kNoTensor;
  return channels_last ? MoveAxis(n.b, result, 1, -1) : result;
}

void AddProducts(OnnxConverters& c) {
  c.Add("QLinearConv", [conv = c.at("Conv")](Call n) {
    const TensorId y = Apply(conv, n, {Dequantized(n, 0), Dequantized(n, 3, 0), ProductBias(n, 8).value_or(kNoTensor)});
    return Quantized(n, y, 6, n.TypeOfInput(0));
  });
  c["com.microsoft.QLinearConv"] = c["QLinearConv"];
  c.Add("QLinearMatMul", [](Call n) {
    return Quantized(n, MatMul(n.b, Dequantized(n, 0, -2), Dequantized(n, 3, -1)), 6, n.TypeOfInput(0));
  });
  c.Add("com.microsoft.QGemm", [gemm = c.at("Gemm")](Call n) {
    const TensorId y = Apply(gemm, n,
                             {Dequantized(n, 0), Dequantized(n, 3, n.Int("transB", 0) != 0 ? 0 : 1),
                              ProductBias(n, 6, n.Float("alpha", 1)).value_or(kNoTensor)});
    n.IgnoreInput(8);  // A zero point without a scale.
    return n.has(7) ? Quantized(n, y, 7, n.TypeOfInput(0)) : y;
  });
  c.Add("ConvInteger", ConvInteger);
  c.Add("MatMulInteger", MatMulInteger);
  c.Add("com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat);
  c.Add("com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul);
}

}  // namespace

TensorId MatMulIntegerToFloat(Call n) {
  const OnnxNode product =
      n.WithInputs({n.in(0), n.in(1), n.optional(4).value_or(kNoTensor), n.optional(5).value_or(kNoTensor)});
  const TensorId units = n.b.Binary(Opcode::kMul, n.in(2), n.in(3));
  const TensorId real = n.b.Binary(Opcode::kMul, n.b.Convert(MatMulInteger(product), DType::kFloat32), units);
  return n.has(6) ? n.b.Binary(Opcode::kAdd, real, n.in(6)) : real;
}

void AddOnnxQuantized(OnnxConverters& c) {
  for (const std::string domain : {"", "com.microsoft."}) {
    c.Add(domain + "QuantizeLinear", QuantizeLinear);
    c.Add(domain + "DequantizeLinear", DequantizeLinear);
  }
  c["DynamicQuantizeLinear"] = DynamicQuantizeLinear;
  AddProducts(c);
  for (const std::string name : {"Sigmoid", "Softmax", "LeakyRelu", "AveragePool", "GlobalAveragePool"}) {
    c.Add("com.microsoft.QLinear" + name, [convert = c.at(name)](Call n) {
      return Quantized(n, Apply(convert, n, {Dequantized(n, 0)}), 3, n.TypeOfInput(0));
    });
  }
  for (const std::string name : {"Add", "Mul"}) {
    c.Add("com.microsoft.QLinear" + name, [convert = c.at(name)](Call n) {
      return Quantized(n, Apply(convert, n, {Dequantized(n, 0), Dequantized(n, 3)}), 6, n.TypeOfInput(0));
    });
  }
  c.Add("com.microsoft.QLinearWhere", [where = c.at("Where")](Call n) {
    return Quantized(n, Apply(where, n, {n.in(0), Dequantized(n, 1), Dequantized(n, 4)}), 7, n.TypeOfInput(1));
  });
  c.Add("com.microsoft.QLinearConcat", [](Call n) {
    TensorIds parts;
    for (size_t first = 2; first < n.count(); first += 3) parts.push_back(Dequantized(n, first));
    return Quantized(n, Concat(n.b, parts, n.Int("axis", 1)), 0, n.TypeOfInput(2));
  });
}

}  // namespace hone
