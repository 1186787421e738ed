#include "src/compiler/library/description.h"

namespace hone {
namespace {

PortDescription DescribePort(const SizedModel& model, SizedModel::Side side, size_t index) {
  const Port& port = (model.graph().*side)[index];
  PortDescription description = {port.name, model.graph().type(port.tensor).dtype};
  for (const SizedGraph& region : model.regions) {
    const Size bytes = region.BytesOf((region.graph().*side)[index].tensor);
    description.most_bytes = std::max(description.most_bytes, region.grid().MostOf(bytes));
  }
  for (const std::optional<Size>& size : model.ShapeOfPort(side, index)) {
    description.shape.push_back(size && size->known() ? size->known_value() : -1);
    description.axes.push_back(-1);
    for (int axis = 0; axis < std::ssize(model.axes); ++axis) {
      if (size == Size::OfAxis(axis)) description.axes.back() = axis;
    }
  }
  if (port.quantization && port.quantization->per_tensor()) {
    description.scale = port.quantization->scale();
    description.zero_point = port.quantization->zero_point();
  }
  return description;
}

}  // namespace

Description DescribeModel(const SizedModel& model) {
  Description description = {model.axes};
  for (size_t i = 0; i < model.graph().inputs.size(); ++i)
    description.inputs.push_back(DescribePort(model, &Graph::inputs, i));
  for (size_t i = 0; i < model.graph().outputs.size(); ++i)
    description.outputs.push_back(DescribePort(model, &Graph::outputs, i));
  return description;
}

}  // namespace hone
