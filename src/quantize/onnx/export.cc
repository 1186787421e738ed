#include "src/quantize/onnx/export.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/model/graph/nesting.h"
#include "src/quantize/onnx/formula.h"
#include "src/quantize/onnx/nodes.h"

namespace hone::quantize {
namespace {

// Writes a node with one output. Most operators work in whatever order their input has.
class NodeWriter {
 public:
  NodeWriter(const NodeExport& n, const RoundedLayer* rounded)
      : n_(n),
        writer_(n.writer),
        rounded_(rounded),
        order_(n.values.OrderOf(n.node.inputs[0])),
        place_(InversePermutation(order_)) {}

  using Result = absl::StatusOr<OnnxValue>;

  Result operator()(const op::Conv& conv) { return WriteConv(n_, conv, rounded_); }
  Result operator()(const op::Pool& pool) { return WritePool(n_, pool); }
  Result operator()(const op::Resize& resize) { return WriteResize(n_, resize); }
  Result operator()(const op::DefineSize& define) {
    n_.values.sizes().Define(define.symbol, In(0));
    return OnnxValue{In(0)};
  }
  Result operator()(const op::MatMul&) { return Plain("MatMul", {In(0), In(1)}); }
  Result operator()(const op::Reshape& reshape) {
    return OnnxValue{n_.values.sizes().Reshaped(In(0), reshape.shape, /*leads=*/true), Iota(std::ssize(reshape.shape))};
  }
  Result operator()(const op::Transpose& transpose) {
    return OnnxValue{First(), Permuted(InversePermutation(transpose.permutation), order_)};
  }
  Result operator()(const op::GatherNd& gather) {
    return Plain("GatherND", {In(0), Indices()}, {{"batch_dims", gather.batch_axes}});
  }

  Result operator()(const op::Map& map) {
    const auto leading = std::ranges::find_if(n_.node.inputs, [&](TensorId id) {
      return n_.graph.constant(id) == nullptr && n_.graph.type(id).shape == n_.output_shape();
    });
    order_ = leading == n_.node.inputs.end() ? Iota(std::ssize(n_.output_shape())) : n_.values.OrderOf(*leading);
    std::vector<std::string> inputs = All();
    if (n_.plan.changing_factors.contains(&n_.node)) {
      const size_t gate = n_.reads_integers(n_.node.inputs[0]) ? 1 : 0;
      inputs[gate] = n_.values.ChangeFactors(n_.node.inputs[1 - gate], n_.node.outputs[0], {inputs[gate], order_});
    }
    HONE_ASSIGN_OR_RETURN(const std::string y, WriteFormula(writer_, map.formula, inputs));
    return OnnxValue{y, order_};
  }

  Result operator()(const op::Clamp& clamp) {
    if (clamp == op::Clamp{.min = 0}) return InOrder("Relu", {First()});
    const auto bound = [&](float value) {
      return std::isinf(value) ? "" : writer_.Constant(Array::FromFloats({}, {value}));
    };
    return InOrder("Clip", {First(), bound(clamp.min), bound(clamp.max)});
  }

  Result operator()(const op::Reduce& reduce) {
    static constexpr std::array kNames = {"ReduceSum",  "ReduceMean", "ReduceMax", "ReduceMin",
                                          "ReduceProd", "ReduceMax",  "ReduceMin"};
    Shape axes(place_.begin() + reduce.first_axis, place_.begin() + reduce.end_axis);
    std::ranges::sort(axes);
    const DType dtype = n_.graph.type(n_.node.outputs[0]).dtype;
    const auto reduced = [&](const std::string& x) {
      const bool axes_are_input = reduce.kind == op::Reduce::kSum || writer_.opset() >= 18;
      return axes_are_input ? writer_.Add(kNames[reduce.kind], {x, writer_.Ints(axes)})
                            : writer_.Add(kNames[reduce.kind], {x}, {{"axes", axes}});
    };
    if (dtype == DType::kBool)
      return OnnxValue{writer_.Cast(reduced(writer_.Cast(First(), DType::kInt32)), dtype), order_};
    if (reduce.kind == op::Reduce::kMean && order_.size() == 4 && axes == Shape{2, 3})
      return InOrder("GlobalAveragePool", {First()});
    const std::string x = dtype == n_.graph.type(n_.node.inputs[0]).dtype ? First() : writer_.Cast(First(), dtype);
    return OnnxValue{reduced(x), order_};
  }

  Result operator()(const op::CumulativeSum& sum) {
    return InOrder("CumSum",
                   {First(), writer_.Constant(Array::Scalar(DType::kInt64, static_cast<double>(place_[sum.axis])))});
  }

  Result operator()(const op::ScatterNd& scatter) {
    const bool adds = IsBinary(scatter.combine, Opcode::kAdd);
    if (!adds && scatter.combine.size() != 1) return Unsupported("hone writes a scatter only if it replaces or adds");
    return Plain("ScatterND", {In(0), Indices(), In(2)}, {{"reduction", std::string(adds ? "add" : "none")}});
  }

  Result operator()(const op::ArgExtreme& arg) {
    return InOrder(arg.minimum ? "ArgMin" : "ArgMax", {First()},
                   {{"axis", place_[arg.axis]}, {"select_last_index", int64_t{arg.last ? 1 : 0}}});
  }

  Result operator()(const op::Slice& slice) {
    SizeList starts;
    SizeList ends;
    Shape axes;
    Shape steps;
    for (int64_t place = 0; place < std::ssize(order_); ++place) {
      const int64_t axis = order_[place];
      const int64_t step = slice.steps[axis];
      const Size& whole = n_.input_shape()[axis];
      if (slice.starts[axis] == 0 && (step == 0 ? whole == 1 : step == 1 && whole == slice.shape[axis])) continue;
      starts.push_back(slice.starts[axis]);
      // Going backwards, the end may lie before the first element, so it is counted from the last.
      ends.push_back(starts.back() + (step == 0 ? 1 : step * slice.shape[axis]) - (step < 0 ? whole : 0));
      axes.push_back(place);
      steps.push_back(step == 0 ? 1 : step);
    }
    const OnnxValue part =
        axes.empty()
            ? OnnxValue{First(), order_}
            : InOrder("Slice", {First(), n_.Sizes(starts), n_.Sizes(ends), writer_.Ints(axes), writer_.Ints(steps)});
    return std::ranges::count(slice.steps, 0) > 0
               ? InOrder("Expand", {part.name, n_.Sizes(Permuted(slice.shape, order_))})
               : part;
  }

  Result operator()(const op::Pad& pad) {
    SizeList pads = Permuted(pad.before, order_);
    std::ranges::copy(Permuted(pad.after, order_), std::back_inserter(pads));
    return InOrder("Pad", {First(), n_.Sizes(pads), In(1)});
  }

  Result operator()(const op::Concat& concat) { return InOrder("Concat", All(), {{"axis", place_[concat.axis]}}); }

  Result operator()(const op::Gather& gather) {
    if (rounded_ != nullptr && RoundsBlocks(rounded_->precision))
      return WriteLookupInBlocks(n_, rounded_->integers, Indices());
    if (rounded_ != nullptr) return LookUpInBytes(rounded_->integers);
    return n_.input_shape(1).size() == 1 ? InOrder("Gather", {First(), Indices()}, {{"axis", place_[gather.axis]}})
                                         : Plain("Gather", {In(0), Indices()}, {{"axis", gather.axis}});
  }

  // A float model has these at its edges, for inputs and outputs of 8 bits.
  Result operator()(const op::Dequantize& dequantize) {
    return Linear("DequantizeLinear", First(), dequantize.quantization, n_.graph.type(n_.node.inputs[0]).dtype);
  }
  Result operator()(const op::Quantize& quantize) {
    HONE_ASSIGN_OR_RETURN(const OnnxValue bytes,
                          Linear("QuantizeLinear", First(), quantize.quantization, quantize.dtype));
    if (!quantize.range().clamps()) return bytes;
    // A narrower type, such as int4, is held in bytes.
    const auto bound = [&](int64_t value) { return writer_.Constant(Array::FromInts(quantize.dtype, {}, {value})); };
    return InOrder("Clip", {bytes.name, bound(quantize.min), bound(quantize.max)});
  }

  template <typename Other>
  Result operator()(const Other&) {
    return Unsupported("hone cannot write it as ONNX");
  }

 private:
  std::string In(size_t index) const { return n_.values.Read(n_.node.inputs[index]); }
  std::string First() const { return n_.values.Read(n_.node.inputs[0], order_); }
  std::string Indices() const {
    return n_.graph.type(n_.node.inputs[1]).dtype == DType::kInt64 ? In(1) : writer_.Cast(In(1), DType::kInt64);
  }
  std::vector<std::string> All() const {
    std::vector<std::string> names;
    for (const TensorId input : n_.node.inputs) names.push_back(n_.values.Read(input, order_));
    return names;
  }

  // A DequantizeLinear before the Gather would have other runtimes expand the whole table.
  OnnxValue LookUpInBytes(const IntegerWeights& table) const {
    const std::string indices = Indices();
    const std::string rows = writer_.Add("Gather", {writer_.Constant(table.weights), indices});
    const Array scales = Array::FromFloats({std::ssize(table.scales), 1}, table.scales);
    return Plain("Mul",
                 {writer_.Cast(rows, DType::kFloat32), writer_.Add("Gather", {writer_.Constant(scales), indices})});
  }

  OnnxValue InOrder(const char* type, const std::vector<std::string>& inputs,
                    const OnnxWriter::Attributes& attributes = {}) const {
    return {writer_.Add(type, inputs, attributes), order_};
  }
  OnnxValue Plain(const char* type, const std::vector<std::string>& inputs,
                  const OnnxWriter::Attributes& attributes = {}) const {
    return {writer_.Add(type, inputs, attributes), Iota(std::ssize(n_.output_shape()))};
  }
  Result Linear(const char* type, const std::string& x, const Quantization& q, DType stored) const {
    if (!q.per_tensor() || !IsByte(stored)) return Unsupported("hone writes quantizing only to 8 bits with one scale");
    return InOrder(type, {x, writer_.Constant(Array::FromFloats({}, q.scales)),
                          writer_.Constant(Array::FromInts(stored, {}, q.zero_points))});
  }

  const NodeExport& n_;
  OnnxWriter& writer_;
  const RoundedLayer* rounded_;  // Null unless it is a layer or a table that is not float.
  Shape order_;
  Shape place_;  // Of each of the graph's axes, in the file.
};

// By their inputs: the clamps that rounding to their result's range does anyway. Without them, runtimes see a layer and
// its rounding side by side, and fuse the two.
std::map<TensorId, TensorId> NeedlessClamps(const Graph& graph, const Rounding& rounding) {
  const std::vector<int> uses = CountUses(graph);
  std::map<TensorId, TensorId> results;
  for (const Node& node : graph.nodes) {
    const auto* clamp = node.As<op::Clamp>();
    if (clamp == nullptr || uses[node.inputs[0]] != 1 || rounding.scales.contains(node.inputs[0])) continue;
    const TensorId result = node.outputs[0];
    const bool is_rounded_at_once =
        rounding.plan.made_as_integers.contains(result) || !rounding.factors.contains(result);
    if (!rounding.plan.only_integers.contains(result) || !is_rounded_at_once) continue;
    const Quantization& q = rounding.scales.at(result);
    const OutputRange whole = OutputRange::Whole(rounding.dtype, q.zero_point());
    if (RoundInto(clamp->min / q.scale(), whole) == whole.min && RoundInto(clamp->max / q.scale(), whole) == whole.max)
      results[node.inputs[0]] = node.outputs[0];
  }
  return results;
}

// ONNX gives only the rows that it selects. They are padded unless all that read them cut the padding off again.
void WriteSuppression(const NodeExport& n, const op::NonMaxSuppression& nms) {
  OnnxWriter& writer = n.writer;
  const auto in = [&](size_t index) { return n.values.Read(n.node.inputs[index]); };
  std::string rows =
      writer.Add("NonMaxSuppression", {in(0), in(1), n.values.sizes().Reshaped(in(4), {1}), in(2), in(3)},
                 {{"center_point_box", int64_t{nms.centered_boxes ? 1 : 0}}});
  const std::string shape = writer.Add("Shape", {rows});
  n.values.Define(n.node.outputs[1], {writer.Add("Gather", {shape, writer.Constant(Array::Scalar(DType::kInt64, 0))})});
  const auto reads_padding = [&](const Node& reader) {
    return std::ranges::count(reader.inputs, n.node.outputs[0]) > 0 &&
           !(reader.As<op::Slice>() && reader.As<op::Slice>()->shape.depends_on_data());
  };
  if (std::ranges::any_of(n.graph.nodes, reads_padding)) {
    const std::string missing = writer.Add("Sub", {n.Sizes(n.output_shape()), shape});
    rows = writer.Add("Pad", {rows, writer.Add("Concat", {writer.Ints({0, 0}), missing}, {{"axis", int64_t{0}}})});
  }
  n.values.Define(n.node.outputs[0], {rows, Iota(2)});
}

absl::Status WriteNode(const NodeExport& n, const RoundedLayer* rounded, bool needless) {
  if (const auto* sizes = n.node.As<op::Sizes>()) {
    std::string values = n.Sizes(sizes->values);
    if (sizes->shape.size() != 1) values = n.values.sizes().Reshaped(values, sizes->shape);
    n.values.Define(n.node.outputs[0], {sizes->dtype == DType::kInt64 ? values : n.writer.Cast(values, sizes->dtype),
                                        Iota(std::ssize(sizes->shape))});
    return absl::OkStatus();
  }
  if (const auto* noise = n.node.As<op::Noise>()) {
    OnnxWriter::Attributes attributes;
    if (noise->is_seeded) attributes["seed"] = std::bit_cast<float>(static_cast<int32_t>(noise->stream));
    const std::string zeros = n.writer.Add("ConstantOfShape", {n.Sizes(noise->shape)}, {}, /*leads=*/false);
    n.values.Define(n.node.outputs[0],
                    {n.writer.Add("RandomUniformLike", {zeros}, attributes), Iota(std::ssize(noise->shape))});
    return absl::OkStatus();
  }
  const TensorId first = n.node.inputs[0];
  if (needless) {
    n.values.Define(n.node.outputs[0], {n.values.Read(first, n.values.OrderOf(first)), n.values.OrderOf(first)});
  } else if (const auto* nms = n.node.As<op::NonMaxSuppression>()) {
    WriteSuppression(n, *nms);
  } else if (const auto* top = n.node.As<op::TopK>()) {
    const auto names = n.writer.AddWithOutputs("TopK", {n.values.Read(first), n.Sizes({top->k})},
                                               {{"largest", int64_t{top->largest ? 1 : 0}}}, 2);
    for (size_t i = 0; i < names.size(); ++i)
      n.values.Define(n.node.outputs[i], {names[i], Iota(std::ssize(n.output_shape()))});
  } else {
    HONE_ASSIGN_OR_RETURN(OnnxValue value, std::visit(NodeWriter(n, rounded), n.node.op));
    if (n.node.As<op::Reduce>() && n.plan.changing_factors.contains(&n.node))
      value.name = n.values.ChangeFactors(first, n.node.outputs[0], value);
    n.values.Define(n.node.outputs[0], std::move(value),
                    /*already_rounded=*/n.node.As<op::Transpose>() && n.reads_integers(first));
  }
  return absl::OkStatus();
}

class GraphWriter {
 public:
  GraphWriter(OnnxWriter& writer, OnnxValues& values, const Graph& graph, const Rounding& rounding)
      : writer_(writer),
        values_(values),
        graph_(graph),
        rounding_(rounding),
        nesting_(graph),
        needless_(NeedlessClamps(graph, rounding)) {}

  absl::Status WriteNodesOf(int body) {
    for (const Node* node : nesting_.NodesIn(body))
      HONE_RETURN_IF_ERROR(WithContext(Write(*node), graph_.origins[node->origin].Describe()));
    if (const Node* owner = nesting_.OwnerOf(body)) TurnTo(*owner);
    return absl::OkStatus();
  }

 private:
  void TurnTo(const Node& node) {
    writer_.set_origin(graph_.origins[node.origin].name, static_cast<int>(&node - graph_.nodes.data()));
    values_.set_reader(&node);
  }

  absl::Status Write(const Node& node) {
    TurnTo(node);
    const TensorId result = needless_.contains(node.outputs[0]) ? needless_.at(node.outputs[0]) : node.outputs[0];
    const NodeExport n = {writer_, values_, graph_, rounding_.plan, node, result};
    if (!node.bodies.empty()) return WriteWithBodies(n, [&](int body) { return WriteNodesOf(body); });
    const RoundedLayer* rounded = rounding_.layers.contains(&node) ? &rounding_.layers.at(&node) : nullptr;
    return WriteNode(n, rounded, !node.inputs.empty() && needless_.contains(node.inputs[0]));
  }

  OnnxWriter& writer_;
  OnnxValues& values_;
  const Graph& graph_;
  const Rounding& rounding_;
  const Nesting nesting_;
  const std::map<TensorId, TensorId> needless_;
};

}  // namespace

absl::StatusOr<OnnxFile> ExportOnnx(const SizedModel& model, const Rounding& rounding, const TensorIds& more_outputs) {
  const Graph& graph = model.graph();
  HONE_CHECK(model.regions.size() == 1 && CheckAllSupported(graph).ok());
  const auto has_other_widths = [](const auto& entry) {
    const RoundedLayer& layer = entry.second;
    return layer.integers.bits != 8 || layer.integers.block != 0 || layer.precision == Precision::kWide;
  };
  OnnxWriter writer(!IsByte(rounding.dtype) || std::ranges::any_of(rounding.layers, has_other_widths)
                        ? OnnxWriter::kNarrowOpset
                        : OnnxWriter::kUsualOpset);
  OnnxValues values(writer, graph, rounding);
  std::vector<Port> inputs = graph.inputs;
  std::vector<Port> outputs = graph.outputs;
  for (const TensorId id : more_outputs) outputs.push_back({"", id});
  for (std::vector<Port>* ports : {&inputs, &outputs}) {
    for (Port& port : *ports) port.name = writer.NamePort(port.name);
  }
  for (const Port& port : inputs) {
    writer.set_origin(port.name, /*source=*/0);
    writer.AddInput(port.name, {graph.type(port.tensor).dtype, model.ShapeOfInput(&port - inputs.data())});
    values.sizes().AddInput(port.name, port.open_axes);
    values.Define(port.tensor, {port.name, Iota(graph.type(port.tensor).rank())});
  }
  HONE_RETURN_IF_ERROR(GraphWriter(writer, values, graph, rounding).WriteNodesOf(/*body=*/0));
  values.set_reader(nullptr);
  for (const Port& port : outputs) {
    writer.set_origin(port.name, std::max(graph.tensors[port.tensor].producer, 0));
    writer.AddOutput(port.name, graph.type(port.tensor), values.Read(port.tensor));
  }
  return writer.Finish();
}

}  // namespace hone::quantize
