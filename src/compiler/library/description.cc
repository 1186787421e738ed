#include "src/compiler/library/description.h"

namespace hone {
namespace {

PortDescription DescribePort(const SizedModel& model, SizedModel::Side side, size_t index) {
  const Port& port = (model.graph().*side)[index];
  PortDescription description = {port.name, model.graph().type(port.tensor).dtype};
  for (const Graph& region : model.regions) {
    const Size bytes = region.type((region.*side)[index].tensor).bytes();
    description.most_bytes = std::max(description.most_bytes, std::min(bytes.most(), kMaxTensorBytes));
  }
  for (const std::optional<Size>& size : model.ShapeOfPort(side, index)) {
    description.shape.push_back(size && size->known() ? size->known_value() : -1);
    const size_t axis = description.axes.size();
    const auto follows_data = [&](const Graph& region) {
      return region.type((region.*side)[index].tensor).shape[axis].depends_on_data();
    };
    const int open_axis = size && size->symbol() != nullptr ? size->symbol()->number : -1;
    description.axes.push_back(std::ranges::any_of(model.regions, follows_data) ? kDependsOnData : open_axis);
  }
  description.alias = port.alias;
  if (port.quantization && port.quantization->per_tensor()) {
    description.scale = port.quantization->scale();
    description.zero_point = port.quantization->zero_point();
  }
  return description;
}

}  // namespace

Description DescribeModel(const SizedModel& model) {
  Description description = {model.axes, model.caches};
  for (size_t i = 0; i < model.graph().inputs.size(); ++i)
    description.inputs.push_back(DescribePort(model, &Graph::inputs, i));
  for (size_t i = 0; i < model.graph().outputs.size(); ++i)
    description.outputs.push_back(DescribePort(model, &Graph::outputs, i));
  return description;
}

}  // namespace hone
