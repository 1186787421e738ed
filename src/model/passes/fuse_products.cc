// Attention is not recognised by any exporter's spelling. It is two products with any op::Rows between them, so masks,
// biases, guards against empty rows and quantizing steps come along as the file has them.
#include "src/model/passes/passes.h"
#include "src/model/passes/rewriter.h"
#include "src/model/passes/spans.h"
#include "src/model/passes/strided.h"

namespace hone::passes {
namespace {

using op::Products;

// Below these, packing the right side of a single product costs more than it saves.
constexpr int64_t kFewestRows = 4;
constexpr int64_t kFewestColumns = 8;
// Of a right side, which each thread packs whole.
constexpr int64_t kMostElements = 1 << 24;

Formula Unchanged(DType dtype) {
  return UnaryFormula(dtype, [](Expr sum) { return sum; });
}

// A node that is being put together. The tensors are those of the old graph.
struct Draft {
  Products op;
  TensorIds inputs;
  TensorIds extras;  // As `between` reads them, before any move is seen through.
};

// Kernels read vectors along an operand's last axis, or along either if it may be transposed.
bool IsReadable(const SizeList& strides, bool may_be_transposed) {
  return strides.empty() || strides.back() == 1 || (may_be_transposed && strides[strides.size() - 2] == 1);
}

class ProductFuser {
 public:
  explicit ProductFuser(const Graph& graph)
      : graph_(graph), rewriter_(graph), b_(rewriter_.builder()), readers_(graph.tensors.size()) {
    for (const Node& node : graph.nodes) {
      for (const TensorId input : node.inputs) readers_[input].push_back(&node);
    }
  }

  absl::StatusOr<Graph> Run() {
    return rewriter_.Run([&](const Node& node, const TensorIds& inputs) -> std::optional<TensorId> {
      if (!IsPackable(&node)) return FoldIntoProducts(node, inputs);
      std::optional<Draft> draft = AsAttention(node);
      if (!draft && IsWorthATask(node)) draft = AsProduct(node, GroupOf(node));
      if (!draft) return std::nullopt;
      for (TensorIds* tensors : {&draft->inputs, &draft->extras}) {
        for (TensorId& tensor : *tensors) tensor = rewriter_.Translate(tensor);
      }
      if (draft->op.gives_weights) return AddWithWeights(*draft, node);
      AddSpans(b_, draft->op, draft->extras, draft->inputs);
      return b_.Add(draft->op, draft->inputs);
    });
  }

 private:
  const SizeList& ShapeOf(TensorId tensor) const { return graph_.type(tensor).shape; }
  const Node* OnlyMadeBy(TensorId tensor) const {
    return rewriter_.HasOneUse(tensor) ? graph_.producer(tensor) : nullptr;
  }

  bool IsPackable(const Node* node) const {
    if (node == nullptr || !node->As<op::MatMul>()) return false;
    const TensorType& right = graph_.type(node->inputs[1]);
    return right.dtype != DType::kInt32 && !graph_.type(node->outputs[0]).is_empty() && !right.is_empty() &&
           Product(right.shape, right.rank() - 2).least() <= kMostElements &&
           right.shape.back().least() <= kMostElements / 64;
  }

  bool IsWorthATask(const Node& matmul) const {
    const SizeList& shape = ShapeOf(matmul.outputs[0]);
    return shape[shape.size() - 2].most() >= kFewestRows && shape.back().most() >= kFewestColumns;
  }

  // How many heads share each matrix of its right side.
  int64_t GroupOf(const Node& matmul) const {
    const std::optional<Repeated> right = BehindRepeat(graph_, matmul.inputs[1]);
    return right && IsReadable(right->strided.strides, /*may_be_transposed=*/true) ? right->group : 1;
  }

  // Adds an input, with `rank` axes.
  Products::Operand Read(Draft& draft, TensorId tensor, size_t rank, bool is_right_side) const {
    const std::optional<Repeated> repeated =
        is_right_side && draft.op.group > 1 ? BehindRepeat(graph_, tensor) : std::nullopt;
    Strided strided = repeated ? repeated->strided : BehindMoves(graph_, tensor);
    if (!IsReadable(strided.strides, /*may_be_transposed=*/is_right_side)) strided = InPlace(graph_, tensor);
    strided.strides.insert(strided.strides.begin(), rank - strided.strides.size(), 0);
    draft.inputs.push_back(strided.source);
    return {graph_.type(tensor).dtype, strided.offset, strided.strides};
  }

  void AddProduct(Draft& draft, const Node& matmul) const {
    const TensorType& sums = graph_.type(matmul.outputs[0]);
    draft.op.products.push_back({.depth = ShapeOf(matmul.inputs[0]).back(),
                                 .columns = sums.shape.back(),
                                 .zero_points = matmul.As<op::MatMul>()->zero_points.value_or(std::array<int64_t, 2>()),
                                 .right = Read(draft, matmul.inputs[1], sums.shape.size(), /*is_right_side=*/true)});
    draft.op.tail = Unchanged(sums.dtype);
  }

  Draft AsProduct(const Node& matmul, int64_t group) const {
    const SizeList& shape = ShapeOf(matmul.outputs[0]);
    Draft draft = {{.batch = {shape.begin(), shape.end() - 2},
                    .rows = shape[shape.size() - 2],
                    .group = group,
                    .permutation = Iota(std::ssize(shape))}};
    draft.op.left = Read(draft, matmul.inputs[0], shape.size(), /*is_right_side=*/false);
    AddProduct(draft, matmul);
    return draft;
  }

  // Whether `first` makes scores of which each row gives one row of `second`, by the same kind of multiply.
  bool Feeds(const Node* first, const Node& second) const {
    if (!IsPackable(first)) return false;
    const TensorType& scores = graph_.type(first->outputs[0]);
    const TensorType& result = graph_.type(second.outputs[0]);
    return scores.dtype == result.dtype && scores.shape == ShapeOf(second.inputs[0]) &&
           scores.rank() == result.rank() &&
           std::equal(scores.shape.begin(), scores.shape.end() - 1, result.shape.begin());
  }

  // Some exports also return attention's weights. Whether those could come from the place of the second product.
  bool WeightsCanWaitFor(const Node& second) const {
    const TensorId weights = second.inputs[0];
    const auto comes_later = [&](const Node* reader) { return reader > &second; };
    const auto can_wait = [&](const Node* reader) {
      if (reader == &second) return second.inputs[1] != weights;
      return comes_later(reader) || (reader->As<op::Reshape>() && reader->body == second.body &&
                                     std::ranges::all_of(readers_[reader->outputs[0]], comes_later));
    };
    return IsFloat(graph_.type(weights).dtype) && graph_.tensors[weights].body == second.body &&
           std::ranges::all_of(readers_[weights], can_wait);
  }

  TensorId AddWithWeights(const Draft& draft, const Node& second) {
    const TensorIds outputs = b_.AddWithOutputs(draft.op, draft.inputs, 2);
    rewriter_.Replace(second.inputs[0], outputs[1]);
    for (const Node* reader : readers_[second.inputs[0]]) {
      if (reader < &second) rewriter_.Replace(reader->outputs[0], b_.Add(reader->op, {outputs[1]}));
    }
    return outputs[0];
  }

  std::optional<Draft> AsAttention(const Node& second) const {
    const bool gives_weights = !rewriter_.HasOneUse(second.inputs[0]);
    if (gives_weights && !WeightsCanWaitFor(second)) return std::nullopt;
    const Node* between = graph_.producer(second.inputs[0]);
    if (between == nullptr || !between->As<op::Rows>() || between->outputs.size() != 1) return std::nullopt;
    const auto scores =
        std::ranges::find_if(between->inputs, [&](TensorId id) { return Feeds(OnlyMadeBy(id), second); });
    if (scores == between->inputs.end()) return std::nullopt;

    const Node& first = *graph_.producer(*scores);
    const int64_t group = GroupOf(first);
    Draft draft = AsProduct(first, group == GroupOf(second) ? group : 1);
    AddProduct(draft, second);
    draft.op.gives_weights = gives_weights;
    // The scores change places with the first input.
    const auto place = static_cast<int>(scores - between->inputs.begin());
    draft.op.between = *between->As<op::Rows>();
    for (op::Rows::Step& step : draft.op.between.steps) {
      for (int& value : step.inputs) value = value == 0 || value == place ? place - value : value;
    }
    TensorIds extras = between->inputs;
    std::swap(extras[0], extras[place]);
    draft.extras = {extras.begin() + 1, extras.end()};
    for (const TensorId extra : draft.extras)
      draft.op.extras.push_back(Read(draft, extra, ShapeOf(*scores).size(), /*is_right_side=*/false));
    return draft;
  }

  // A formula of the result, or a transpose of it that keeps its rows whole.
  std::optional<TensorId> FoldIntoProducts(const Node& node, const TensorIds& inputs) {
    if (inputs.size() != 1 || !rewriter_.HasOneUse(node.inputs[0])) return std::nullopt;
    std::optional<GraphBuilder::Source<Products>> source = b_.MadeBy<Products>(inputs[0]);
    if (!source || source->op.gives_weights) return std::nullopt;
    Products& products = source->op;
    const auto* transpose = node.As<op::Transpose>();
    if (const auto* map = node.As<op::Map>()) {
      products.tail = UnaryFormula(IsFloat(products.left.dtype) ? DType::kFloat32 : DType::kInt32, [&](Expr sum) {
        return Expr::Inline(map->formula, {Expr::Inline(products.tail, {sum})});
      });
    } else if (transpose != nullptr && transpose->permutation.back() == products.permutation.back()) {
      products.permutation = Permuted(products.permutation, transpose->permutation);
    } else {
      return std::nullopt;
    }
    b_.set_origin(source->origin);
    return b_.Add(products, source->inputs);
  }

  const Graph& graph_;
  Rewriter rewriter_;
  GraphBuilder& b_;
  std::vector<std::vector<const Node*>> readers_;  // For each tensor.
};

}  // namespace

absl::StatusOr<Graph> FuseProducts(const Graph& graph) { return ProductFuser(graph).Run(); }

}  // namespace hone::passes
