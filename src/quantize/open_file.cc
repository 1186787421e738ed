#include "src/quantize/open_file.h"

#include "onnx/onnx_pb.h"

namespace hone::quantize {
namespace {

using onnx::TensorProto;

std::optional<IntList> IntegersOf(const TensorProto& tensor) {
  if (tensor.data_type() != TensorProto::INT64 && tensor.data_type() != TensorProto::INT32) return std::nullopt;
  const DType dtype = tensor.data_type() == TensorProto::INT64 ? DType::kInt64 : DType::kInt32;
  return Array::FromBytes({dtype, {tensor.dims().begin(), tensor.dims().end()}}, tensor.raw_data()).Ints();
}

// Writes the nodes that work sizes out, into a graph of their own.
class SizeNodes {
 public:
  SizeNodes(const SizedModel& model, const onnx::GraphProto& file) : axes_(model.axes.size()) {
    for (int input = 0; input < std::ssize(model.input_axes); ++input) {
      for (int64_t place = 0; place < std::ssize(model.input_axes[input]); ++place) {
        const int64_t axis = model.input_axes[input][place];
        if (axis >= 0 && axes_[axis].empty())
          axes_[axis] = Add("Gather", {Add("Shape", {file.input(input).name()}), Constant({}, {place})});
      }
    }
  }

  // Gives `replaced` these values: for each product of axes, a tensor of its factors times that product.
  void Define(const TensorProto& replaced, const SizeList& values) {
    const Shape shape(replaced.dims().begin(), replaced.dims().end());
    IntList constants;
    std::map<decltype(Size::Term::powers), IntList> factors;
    for (const Size& value : values) {
      for (const Size::Term& term : value.terms())
        factors.try_emplace(term.powers, values.size()).first->second[constants.size()] = term.factor;
      constants.push_back(value.constant());
    }
    std::string sum = Constant(shape, constants);
    for (const auto& [powers, of_each] : factors) {
      std::string product = Constant(shape, of_each);
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        for (int power = 0; power < powers[axis]; ++power) product = Add("Mul", {product, axes_[axis]});
      }
      sum = Add("Add", {sum, product});
    }
    Add("Cast", {sum});
    onnx::NodeProto& cast = *graph_.mutable_node()->rbegin();
    cast.set_output(0, replaced.name());
    onnx::AttributeProto& type = *cast.add_attribute();
    type.set_name("to");
    type.set_type(onnx::AttributeProto::INT);
    type.set_i(replaced.data_type());
  }

  void PutFirstIn(onnx::GraphProto& file) {
    graph_.mutable_node()->MergeFrom(file.node());
    file.mutable_node()->Swap(graph_.mutable_node());
    file.mutable_initializer()->MergeFrom(graph_.initializer());
  }

 private:
  std::string NewName() { return absl::StrCat("hone.sizes/", names_++); }

  std::string Constant(const Shape& shape, const IntList& values) {
    TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(NewName());
    tensor.set_data_type(TensorProto::INT64);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    tensor.mutable_int64_data()->Add(values.begin(), values.end());
    return tensor.name();
  }

  std::string Add(const char* type, const std::vector<std::string>& inputs) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_name(NewName());
    node.set_op_type(type);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(node.name());
    return node.name();
  }

  onnx::GraphProto graph_;
  int64_t names_ = 0;
  std::vector<std::string> axes_;  // The scalar that holds each one's size.
};

void NameOpenSizes(const SizedModel& model, SizedModel::Side side,
                   google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& ports) {
  for (int port = 0; port < ports.size(); ++port) {
    auto dim = ports[port].mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()->begin();
    for (const std::optional<Size>& size : model.ShapeOfPort(side, port)) {
      if (size && !size->known()) dim->set_dim_param(ToString(*size, model.AxisNames()));
      ++dim;
    }
  }
}

absl::Status Differs(const std::string& node) {
  return RangeError({node, "as quantized"}, "its form changes with the size");
}

// Adds the sample's values of each constant that is not the same as in `first`.
absl::Status NoteDifferences(const onnx::GraphProto& first, const onnx::GraphProto& sample, size_t number,
                             std::map<int, std::vector<IntList>>& values) {
  for (int i = 0; i < first.node_size(); ++i) {
    if (i >= sample.node_size() || sample.node(i).SerializeAsString() != first.node(i).SerializeAsString())
      return Differs(first.node(i).name());
  }
  for (int i = 0; i < first.initializer_size(); ++i) {
    const TensorProto& own = first.initializer(i);
    const TensorProto& theirs = sample.initializer(i);
    if (!std::equal(own.dims().begin(), own.dims().end(), theirs.dims().begin(), theirs.dims().end()))
      return Differs(own.name());
    if (own.raw_data() == theirs.raw_data() && !values.contains(i)) continue;
    const std::optional<IntList> usual = IntegersOf(own);
    const std::optional<IntList> here = IntegersOf(theirs);
    if (!usual || !here) return Differs(own.name());
    values.try_emplace(i, number, *usual).first->second.push_back(*here);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> WriteOpenFile(const SizedModel& model,
                                          const std::function<absl::StatusOr<std::string>(const Graph&)>& write) {
  HONE_CHECK(model.regions.size() == 1);
  const SizedGraph& region = model.regions[0];
  HONE_ASSIGN_OR_RETURN(std::string first, write(region.graph()));
  if (!region.grid().has_ranges()) return first;
  onnx::ModelProto file;
  HONE_CHECK(file.ParseFromString(first));
  onnx::GraphProto& graph = *file.mutable_graph();
  std::map<int, std::vector<IntList>> values;  // By the number of the constant, for each sample.
  for (size_t number = 1; number < region.samples().size(); ++number) {
    HONE_ASSIGN_OR_RETURN(const std::string bytes, write(region.samples()[number]));
    onnx::ModelProto sample;
    HONE_CHECK(sample.ParseFromString(bytes));
    HONE_RETURN_IF_ERROR(NoteDifferences(graph, sample.graph(), number, values));
  }

  SizeNodes nodes(model, graph);
  for (auto entry = values.rbegin(); entry != values.rend(); ++entry) {
    const TensorProto& constant = graph.initializer(entry->first);
    const std::optional<SizeList> sizes = region.grid().FitEach(entry->second);
    if (!sizes) return Differs(constant.name());
    nodes.Define(constant, *sizes);
    graph.mutable_initializer()->DeleteSubrange(entry->first, 1);
  }
  if (!values.empty()) nodes.PutFirstIn(graph);
  NameOpenSizes(model, &Graph::inputs, *graph.mutable_input());
  NameOpenSizes(model, &Graph::outputs, *graph.mutable_output());
  return file.SerializeAsString();
}

}  // namespace hone::quantize
