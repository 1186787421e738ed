// The name of each operator, and where its sizes are. An operator that is missing here does not compile.
#include "src/model/graph/ops.h"

namespace hone {
namespace {

struct Namer {
  const char* operator()(const op::Map&) const { return "map"; }
  const char* operator()(const op::Lookup&) const { return "lookup"; }
  const char* operator()(const op::Clamp&) const { return "clamp"; }
  const char* operator()(const op::Quantize&) const { return "quantize"; }
  const char* operator()(const op::Dequantize&) const { return "dequantize"; }
  const char* operator()(const op::QuantizedAdd&) const { return "add"; }
  const char* operator()(const op::Conv&) const { return "conv"; }
  const char* operator()(const op::MatMul&) const { return "matmul"; }
  const char* operator()(const op::Pool&) const { return "pool"; }
  const char* operator()(const op::Reduce&) const { return "reduce"; }
  const char* operator()(const op::ArgExtreme&) const { return "arg-extreme"; }
  const char* operator()(const op::Resize&) const { return "resize"; }
  const char* operator()(const op::Reshape&) const { return "reshape"; }
  const char* operator()(const op::Transpose&) const { return "transpose"; }
  const char* operator()(const op::Slice&) const { return "slice"; }
  const char* operator()(const op::Pad&) const { return "pad"; }
  const char* operator()(const op::Concat&) const { return "concat"; }
  const char* operator()(const op::Append&) const { return "append"; }
  const char* operator()(const op::Gather&) const { return "gather"; }
  const char* operator()(const op::GatherNd&) const { return "gather-nd"; }
  const char* operator()(const op::TopK&) const { return "top-k"; }
  const char* operator()(const op::NonMaxSuppression&) const { return "nms"; }
  const char* operator()(const op::SelectDetections&) const { return "detections"; }
  const char* operator()(const op::Opaque&) const { return "opaque"; }
  const char* operator()(const op::DequantizeBlocks&) const { return "dequantize-blocks"; }
  const char* operator()(const op::CumulativeSum&) const { return "cumulative-sum"; }
  const char* operator()(const op::ScatterNd&) const { return "scatter-nd"; }
  const char* operator()(const op::If&) const { return "branch"; }
  const char* operator()(const op::Loop&) const { return "loop"; }
  const char* operator()(const op::Noise&) const { return "noise"; }
  const char* operator()(const op::Observe&) const { return "observe"; }
  const char* operator()(const op::ReadState&) const { return "read-state"; }
  const char* operator()(const op::WriteState&) const { return "write-state"; }
  const char* operator()(const op::Rows&) const { return "rows"; }
  const char* operator()(const op::Products&) const { return "products"; }
  const char* operator()(const op::Sizes&) const { return "sizes"; }
  const char* operator()(const op::DefineSize&) const { return "define-size"; }
};

class SizeLister {
 public:
  void operator()(op::Conv& x) {
    Add(x.window);
    if (x.tail) {
      for (op::Tail::Input& input : x.tail->inputs) Add(input.pixels);
    }
  }
  void operator()(op::Pool& x) {
    Add(x.window, x.counted[0].before, x.counted[0].after, x.counted[1].before, x.counted[1].after);
  }
  void operator()(op::Resize& x) { Add(x.axes[0].size, x.axes[1].size); }
  void operator()(op::Reshape& x) { Add(x.shape); }
  void operator()(op::Slice& x) { Add(x.starts, x.shape); }
  void operator()(op::Pad& x) { Add(x.before, x.after); }
  void operator()(op::Append& x) { Add(x.filled, x.end, x.capacity, x.least_start); }
  void operator()(op::TopK& x) { Add(x.k); }
  void operator()(op::NonMaxSuppression& x) { Add(x.most_per_class); }
  void operator()(op::Opaque& x) { Add(x.outputs); }
  void operator()(op::If& x) { Add(x.results.types, x.results.defines); }
  void operator()(op::Loop& x) { Add(x.turns, x.slices, x.carried.types, x.carried.defines); }
  void operator()(op::Noise& x) { Add(x.shape); }
  void operator()(op::Sizes& x) { Add(x.values); }
  void operator()(op::Products& x) {
    Add(x.batch, x.rows, x.left);
    for (op::Products::Product& product : x.products) Add(product.depth, product.columns, product.right);
    for (op::Products::Operand& extra : x.extras) Add(extra);
    for (op::Products::Operand& span : x.spans) Add(span);
  }

  // These have none.
  template <AnyOf<op::Map, op::Lookup, op::Clamp, op::Quantize, op::Dequantize, op::QuantizedAdd, op::MatMul,
                  op::Reduce, op::ArgExtreme, op::Transpose, op::Concat, op::Gather, op::GatherNd, op::SelectDetections,
                  op::DequantizeBlocks, op::CumulativeSum, op::ScatterNd, op::ReadState, op::WriteState, op::Rows,
                  op::DefineSize, op::Observe>
                Kind>
  void operator()(Kind&) {}

  std::vector<Size*> Take() { return std::move(sizes_); }

 private:
  void Add(auto&... fields) { (AddOne(fields), ...); }
  void AddOne(Size& size) { sizes_.push_back(&size); }
  void AddOne(op::Products::Operand& operand) { Add(operand.offset, operand.strides); }
  void AddOne(Window& window) {
    Add(window[0].pad_before, window[0].pad_after, window[1].pad_before, window[1].pad_after);
  }
  void AddOne(std::vector<TensorType>& types) {
    for (TensorType& type : types) AddOne(type.shape);
  }
  void AddOne(SizeList& list) {
    for (Size& size : list) AddOne(size);
  }

  std::vector<Size*> sizes_;
};

}  // namespace

const char* Name(const Op& op) { return std::visit(Namer(), op); }

std::vector<Size*> SizesIn(Op& op) {
  SizeLister lister;
  std::visit(lister, op);
  return lister.Take();
}

bool HasKnownSettings(Op op) { return std::ranges::all_of(SizesIn(op), &Size::known); }

}  // namespace hone
