#include "src/model/graph/sized_graph.h"

#include <algorithm>

namespace hone {
namespace {

// Larger constants are not lists of sizes.
constexpr int64_t kMostVaryingValues = 64;

std::vector<int64_t*> SizeFieldsOf(Op& op) {
  std::vector<int64_t*> fields;
  const auto add = [&](Shape& list) {
    for (int64_t& field : list) fields.push_back(&field);
  };
  const auto add_operand = [&](op::Products::Operand& operand) {
    fields.push_back(&operand.offset);
    add(operand.strides);
  };
  if (auto* reshape = std::get_if<op::Reshape>(&op)) add(reshape->shape);
  if (auto* start = std::get_if<op::LoopStart>(&op)) fields.push_back(&start->turns);
  if (auto* end = std::get_if<op::LoopEnd>(&op)) fields.push_back(&end->turns);
  if (auto* slice = std::get_if<op::Slice>(&op)) {
    add(slice->starts);
    add(slice->shape);
  }
  if (auto* pad = std::get_if<op::Pad>(&op)) {
    add(pad->before);
    add(pad->after);
  }
  if (auto* products = std::get_if<op::Products>(&op)) {
    add(products->batch);
    fields.push_back(&products->rows);
    add_operand(products->left);
    for (op::Products::Product& product : products->products) {
      fields.insert(fields.end(), {&product.depth, &product.columns});
      add_operand(product.right);
    }
    std::ranges::for_each(products->extras, add_operand);
  }
  return fields;
}

IntList SizesIn(Op op) {
  IntList values;
  for (const int64_t* field : SizeFieldsOf(op)) values.push_back(*field);
  return values;
}

Op WithoutSizes(Op op) {
  for (int64_t* field : SizeFieldsOf(op)) *field = 0;
  return op;
}

// Whether the node may read this constant though its values differ between the samples.
bool MayVary(const Node& reader, const Array& constant) {
  const bool holds_sizes = constant.dtype() == DType::kInt32 || constant.dtype() == DType::kInt64;
  return constant.size() == 0 || (reader.As<op::Unfolded>() && holds_sizes && constant.size() <= kMostVaryingValues);
}

// Also lets `sample` share the constants of `first`, so that the weights are in memory once.
absl::Status CheckAlike(const Graph& first, Graph& sample) {
  for (size_t index = 0; index < first.nodes.size(); ++index) {
    const Node& node = first.nodes[index];
    const Origin& origin = first.origins[node.origin];
    const Node* other = index < sample.nodes.size() ? &sample.nodes[index] : nullptr;
    if (other == nullptr || other->inputs != node.inputs || other->outputs != node.outputs ||
        WithoutSizes(other->op) != WithoutSizes(node.op)) {
      return RangeError(origin, "what it computes changes with the size");
    }
    for (const TensorId input : node.inputs) {
      const std::optional<Array>& own = first.tensors[input].constant;
      std::optional<Array>& theirs = sample.tensors[input].constant;
      if (own == theirs) {
        theirs = own;
      } else if (!own || !theirs || !MayVary(node, *own)) {
        return RangeError(origin, "it has a constant that changes with the size");
      }
    }
  }
  for (size_t index = 0; index < first.outputs.size(); ++index) {
    const TensorId output = first.outputs[index].tensor;
    if (sample.outputs[index].tensor != output || sample.tensors[output].constant != first.tensors[output].constant)
      return RangeError({first.outputs[index].name, "output"}, "what it is changes with the size");
  }
  HONE_CHECK(sample.nodes.size() == first.nodes.size() && sample.tensors.size() == first.tensors.size());
  return absl::OkStatus();
}

}  // namespace

absl::Status RangeError(const Origin& origin, const std::string& cause) {
  return absl::OutOfRangeError(absl::StrCat(
      origin.Describe(), " cannot have a range of sizes: ", cause,
      ". List the sizes instead, as in --dim NAME=128,256, or set an end apart, as in --dim NAME=1,2..256"));
}

SizedGraph::SizedGraph(Graph fixed, SampleGrid grid) : grid_(std::move(grid)) { samples_.push_back(std::move(fixed)); }

absl::StatusOr<SizedGraph> SizedGraph::Make(SampleGrid grid, const std::function<absl::StatusOr<Graph>(size_t)>& make) {
  HONE_ASSIGN_OR_RETURN(Graph first, make(0));
  SizedGraph sized(std::move(first), std::move(grid));
  if (!sized.grid_.has_ranges()) return sized;
  while (sized.samples_.size() < sized.grid_.points().size()) {
    HONE_ASSIGN_OR_RETURN(Graph sample, make(sized.samples_.size()));
    HONE_RETURN_IF_ERROR(CheckAlike(sized.graph(), sample));
    sized.samples_.push_back(std::move(sample));
  }
  for (size_t node = 0; node < sized.graph().nodes.size(); ++node) HONE_RETURN_IF_ERROR(sized.CheckSizesOf(node));
  return sized;
}

std::optional<SizeList> SizedGraph::TryFit(const Numbers& numbers) const {
  if (samples_.size() == 1) return ToSizes(numbers(graph()));
  std::vector<IntList> lists(samples_.size());
  std::ranges::transform(samples_, lists.begin(), numbers);
  return grid_.FitEach(lists);
}

SizeList SizedGraph::Fit(const Numbers& numbers) const {
  std::optional<SizeList> sizes = TryFit(numbers);
  HONE_CHECK(sizes.has_value());
  return *std::move(sizes);
}

absl::Status SizedGraph::CheckSizesOf(size_t index) const {
  const Node& node = graph().nodes[index];
  const auto refuse = [&](const std::string& cause) { return RangeError(graph().origins[node.origin], cause); };
  const std::string irregular = "its sizes are no sums and products of the open ones";
  if (!TryFit([&](const Graph& sample) { return SizesIn(sample.nodes[index].op); })) return refuse(irregular);
  for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
    for (const TensorId tensor : *tensors) {
      const std::optional<SizeList> shape = TryFit([&](const Graph& sample) { return sample.type(tensor).shape; });
      if (!shape) return refuse(irregular);
      if (graph().type(tensor).elements() == 0) continue;
      for (const IntList& corner : grid_.Corners()) {
        if (std::ranges::any_of(ValuesAt(*shape, corner), [](int64_t size) { return size < 1; }))
          return refuse("one of its tensors is empty at an end of the range");
      }
    }
  }
  const Array* given = node.As<op::Unfolded>() ? graph().constant(node.inputs[0]) : nullptr;
  if (given == nullptr || !MayVary(node, *given)) return absl::OkStatus();
  const auto values = [&](const Graph& sample) { return sample.constant(node.inputs[0])->Ints(); };
  return TryFit(values) ? absl::OkStatus() : refuse(irregular);
}

SizeList SizedGraph::ShapeOf(TensorId tensor) const {
  return Fit([&](const Graph& sample) { return sample.type(tensor).shape; });
}

Size SizedGraph::Setting(const Node& node, const std::function<int64_t(const Op&)>& field) const {
  const auto index = &node - graph().nodes.data();
  return Fit([&](const Graph& sample) { return IntList{field(sample.nodes[index].op)}; }).front();
}

SizeList SizedGraph::SettingsOf(const Node& node) const {
  const auto index = &node - graph().nodes.data();
  return Fit([&](const Graph& sample) { return SizesIn(sample.nodes[index].op); });
}

std::optional<SizeList> SizedGraph::VaryingValuesOf(TensorId constant) const {
  const auto is_as_first = [&](const Graph& sample) {
    return *sample.constant(constant) == *graph().constant(constant);
  };
  if (std::ranges::all_of(samples_, is_as_first)) return std::nullopt;
  return Fit([&](const Graph& sample) { return sample.constant(constant)->Ints(); });
}

Op SizedGraph::OpAt(const Node& node, const IntList& sizes) const {
  Op op = node.op;
  const std::vector<int64_t*> fields = SizeFieldsOf(op);
  const IntList values = ValuesAt(SettingsOf(node), sizes);
  for (size_t i = 0; i < fields.size(); ++i) *fields[i] = values[i];
  return op;
}

Graph SizedGraph::At(const IntList& sizes) const {
  Graph result = graph();
  if (samples_.size() == 1) return result;
  for (TensorId id = 0; id < std::ssize(result.tensors); ++id) {
    Tensor& tensor = result.tensors[id];
    tensor.type.shape = ValuesAt(ShapeOf(id), sizes);
    const std::optional<SizeList> values = tensor.constant ? VaryingValuesOf(id) : std::nullopt;
    if (values) tensor.constant = Array::FromInts(tensor.type.dtype, tensor.type.shape, ValuesAt(*values, sizes));
  }
  for (size_t index = 0; index < result.nodes.size(); ++index)
    result.nodes[index].op = OpAt(graph().nodes[index], sizes);
  result.is_sample = false;
  return result;
}

absl::StatusOr<SizedGraph> SizedGraph::Transformed(
    const std::function<absl::StatusOr<Graph>(const Graph&)>& pass) const {
  return Make(grid_, [&](size_t point) { return pass(samples_[point]); });
}

}  // namespace hone
