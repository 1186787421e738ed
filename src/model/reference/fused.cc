// Operators that stand for several others, evaluated as those.
#include <cstring>

#include "src/model/reference/operators.h"
#include "src/model/reference/reference.h"

namespace hone::reference {
namespace {

// The fused operator's types were checked, so those of its parts fit.
Array EvaluatePart(const Op& op, const Arrays& inputs) { return Evaluate(op, inputs).value().front(); }

Array Dense(const Array& stored, const op::Products::Operand& operand, const SizeList& shape) {
  Array dense({stored.dtype(), shape});
  const int64_t bytes = SizeOf(stored.dtype());
  Walk walk(dense.shape(), operand.strides.known_values(), operand.offset.known_value());
  for (int64_t i = 0; i < dense.size(); ++i)
    std::memcpy(dense.data() + i * bytes, stored.data() + walk.Next() * bytes, bytes);
  return dense;
}

}  // namespace

void Run(const op::Rows& rows, const Arrays& in, Arrays& out) {
  Arrays values = in;
  for (const op::Rows::Step& step : rows.steps) {
    Arrays inputs;
    for (const int value : step.inputs) inputs.push_back(values[value]);
    values.push_back(EvaluatePart(OpOf(step, inputs[0].type()), inputs));
  }
  for (size_t i = 0; i < out.size(); ++i) out[i] = values[rows.outputs[i]];
}

void Run(const op::Products& products, const Arrays& in, Arrays& out) {
  const auto times_right = [&](const Array& left, size_t number) {
    const op::Products::Product& product = products.products[number];
    SizeList in_groups = products.BatchInGroups();
    in_groups.insert(in_groups.end(), {product.depth, product.columns});
    op::Products::Operand operand = product.right;
    operand.strides = products.StridesInGroups(operand, /*is_right_side=*/true);
    const Array right = Dense(in[1 + number], operand, in_groups)
                            .Reshaped(products.ShapeWith(product.depth, product.columns).known_values());
    return EvaluatePart(IsByte(left.dtype()) ? op::MatMul{product.zero_points} : op::MatMul{}, {left, right});
  };
  const op::Products::Product& first = products.products.front();
  Array sums = times_right(Dense(in[0], products.left, products.ShapeWith(products.rows, first.depth)), 0);
  if (products.is_attention()) {
    Arrays inputs = {sums};
    for (const op::Products::Operand& extra : products.extras) {
      const SizeList shape = products.ShapeWith(products.rows, extra.strides.back() == 0 ? 1 : first.columns);
      inputs.push_back(Dense(in[2 + inputs.size()], extra, shape));
    }
    const Array weights = EvaluatePart(products.between, inputs);
    if (products.gives_weights) out[1] = weights;
    sums = times_right(weights, 1);
  }
  out[0] = Transposed(EvaluatePart(op::Map{products.tail}, {sums}), products.permutation);
}

}  // namespace hone::reference
