// A convolution along an open axis, such as the length of a text, runs in pieces of that axis. So that no piece meets
// an edge, its padding becomes a node, and the images are laid end to end. With two of length 3, and a kernel of 3:
//
//   input     0 a b c 0 0 d e f 0
//   outputs   A B C . . D E F         the dots straddle two images, and are sliced away
#include <map>

#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"

namespace hone::passes {
namespace {

TensorId Unrolled(GraphBuilder& b, op::Conv conv, TensorIds inputs, int64_t axis, const Shape& result) {
  WindowAxis& window = conv.window[axis - 1];
  const auto padded = [&](TensorId x, int64_t before, int64_t after, int64_t filling) {
    op::Pad pad = {Shape(4), Shape(4)};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return b.Add(pad, {x, b.Scalar(b.dtype(x), static_cast<double>(filling))});
  };
  const TensorId images = padded(inputs[0], std::exchange(window.pad_before, 0), std::exchange(window.pad_after, 0),
                                 conv.integer ? conv.integer->input_zero_point : 0);
  Shape joined = b.shape(images);
  Shape parted = result;
  parted[axis] = joined[axis];
  joined[axis] *= std::exchange(joined[0], 1);
  inputs[0] = b.Reshape(images, joined);
  conv.unrolled_axis = axis;
  const TensorId outputs = b.Add(conv, inputs);
  if (result[0] == 1) return outputs;
  return b.Add(op::Slice{Shape(4), Shape(4, 1), result},
               {b.Reshape(padded(outputs, 0, window.extent() - 1, 0), parted)});
}

}  // namespace

absl::StatusOr<SizedGraph> UnrollOpenImages(SizedGraph sized) {
  const Graph& graph = sized.graph();
  std::map<int64_t, int64_t> open_axes;  // By the number of the node.
  for (const Node& node : graph.nodes) {
    const auto* conv = node.As<op::Conv>();
    if (conv == nullptr || conv->dense) continue;
    const SizeList image = sized.ShapeOf(node.inputs[0]);
    if (image[1].known() && image[2].known()) continue;
    const int64_t axis = image[1].known() ? 2 : 1;
    const bool is_one_row = image[1] == 1 && graph.type(node.outputs[0]).shape[1] == 1;
    const bool is_one_line = axis == 1 ? image[2].known() : is_one_row;
    if (conv->window[axis - 1].stride != 1 || !is_one_line)
      return RangeError(graph.origins[node.origin], "it has a stride along an open axis, or images of an open width");
    open_axes[&node - graph.nodes.data()] = axis;
  }
  if (open_axes.empty()) return sized;
  return sized.Transformed([&](const Graph& sample) {
    Rewriter rewriter(sample);
    return rewriter.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
      const auto found = open_axes.find(&node - sample.nodes.data());
      if (found == open_axes.end()) return std::nullopt;
      return Unrolled(rewriter.builder(), *node.As<op::Conv>(), inputs, found->second,
                      sample.type(node.outputs[0]).shape);
    });
  });
}

}  // namespace hone::passes
