//   for each unit (a block of rows of one matrix of the batch):
//     pack the right sides, unless the unit before had the same
//     copy the block's left side, and multiply
//     for attention: turn a few rows of sums at a time into the second left side, and multiply again
//     store the sums through the tail
#include "src/kernels/codegen/loop_nest.h"
#include "src/kernels/codegen/row_chain.h"
#include "src/kernels/families/products/kernel/block_product.h"

namespace hone::products {
namespace {

using op::Products;

// The kernel's operands.
enum : uint8_t { kLeft, kFirstRight, kOutput, kSecondRight, kFirstExtra };

const Products& ProductsOf(const KernelSpec& spec) { return spec.fusion().products.value(); }

using Operand = Products::Operand;

// In the order of the kernel's operands.
std::vector<Operand> OperandsOf(const Products& products) {
  const SizeList shape = products.ShapeWith(products.rows, products.products.back().columns);
  const SizeList output_strides =
      Permuted(Strides(Permuted(shape, products.permutation)), InversePermutation(products.permutation));
  std::vector<Operand> operands = {
      products.left, products.products[0].right, {products.tail.back().dtype, 0, output_strides}};
  if (products.is_attention()) operands.push_back(products.products[1].right);
  operands.insert(operands.end(), products.extras.begin(), products.extras.end());
  return operands;
}

std::optional<RowChain> ChainOf(const Products& products) {
  if (!products.is_attention()) return std::nullopt;
  const Size& keys = products.products[0].columns;
  std::vector<TensorType> inputs = {{IsFloat(products.left.dtype) ? DType::kFloat32 : DType::kInt32, {keys}}};
  for (const Products::Operand& extra : products.extras)
    inputs.push_back({extra.dtype, {extra.strides.back() == 0 ? 1 : keys}});
  return RowChain(products.between, inputs, keys);
}

// Where the rows are not known, the last block is shorter than the others, and is filled up to whole register tiles.
int64_t BlockRows(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<ProductsPlan>();
  return ProductsOf(spec).rows.known() ? plan.rows.size : RoundUp(plan.rows.size, BlockProduct::RowGranule(plan));
}

Size Units(const KernelSpec& spec) {
  const Products& sizes = ProductsOf(spec);
  if (sizes.rows.known()) return Product(sizes.batch) * spec.plan_as<ProductsPlan>().rows.count;
  return Product(sizes.batch) * CeilDivide(sizes.rows, BlockRows(spec));
}

struct ProductsScratch {
  ScratchLayout layout;
  std::vector<ProductBuffers> buffers;
  std::optional<RowChain> chain;
  int64_t for_chain;

  explicit ProductsScratch(const KernelSpec& spec)
      : chain(ChainOf(ProductsOf(spec))), for_chain(layout.Reserve(chain ? chain->scratch_bytes() : 0)) {
    for (const Products::Product& product : ProductsOf(spec).products)
      buffers.emplace_back(spec.plan_as<ProductsPlan>(), product, BlockRows(spec), layout);
  }
};

class ProductsEmitter {
 public:
  ProductsEmitter(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments)
      : v_(v),
        op_(ProductsOf(spec)),
        plan_(spec.plan_as<ProductsPlan>()),
        arguments_(arguments),
        operands_(OperandsOf(op_)),
        scratch_(spec),
        block_rows_(BlockRows(spec)),
        all_rows_(v.At(op_.rows)),
        blocks_(all_rows_.known() ? plan_.rows.count : CeilDiv(all_rows_, block_rows_)) {
    for (size_t i = 0; i < op_.products.size(); ++i) {
      const DType left_type = i > 0 && scratch_.chain ? scratch_.chain->output_type(0) : op_.left.dtype;
      products_.emplace_back(v, plan_, op_.products[i], left_type, scratch_.buffers[i], arguments.scratch,
                             op_.may_fuse());
    }
  }

  void Emit() {
    BlockProduct::WithTiles(v_, plan_,
                            [&] { v_.For(arguments_.begin, arguments_.end, [&](Index unit) { EmitUnit(unit); }); });
  }

 private:
  void Locate(Index matrix, Index block) {
    std::vector<SizeList> strides;
    for (const Operand& operand : operands_) strides.push_back(operand.strides);
    const std::vector<Index> offsets = LoopNest(op_.batch, strides).OffsetsAt(v_, matrix);
    for (size_t i = 0; i < operands_.size(); ++i)
      matrices_.push_back(arguments_.operands[i] +
                          (offsets[i] + v_.At(operands_[i].offset)) * SizeOf(operands_[i].dtype));
    if (all_rows_.known()) {
      first_row_ = Min(block * block_rows_, all_rows_ - block_rows_);
      rows_ = filled_rows_ = block_rows_;
    } else {
      first_row_ = block * block_rows_;
      rows_ = Min(all_rows_ - first_row_, block_rows_);
      filled_rows_ = RoundUp(rows_, BlockProduct::RowGranule(plan_));
    }
  }

  // `row` counts within the block. Those that fill it up repeat the last, since stale memory could hold denormals.
  Pointer At(size_t operand, Index row, Index column) const {
    const Operand& own = operands_[operand];
    const Index in_matrix = first_row_ + (rows_.known() ? row : Min(row, rows_ - 1));
    return matrices_[operand] + (in_matrix * v_.At(own.strides[op_.batch.size()]) + column) * SizeOf(own.dtype);
  }

  void EmitUnit(Index unit) {
    const Index block = unit % blocks_;
    Locate(unit / blocks_, block);
    v_.If(Either(Equal(unit, arguments_.begin), Equal(block, 0)), [&] {
      products_.front().PackRight(matrices_[kFirstRight]);
      if (op_.is_attention()) products_.back().PackRight(matrices_[kSecondRight]);
    });
    CopyLeft();
    products_.front().Multiply(filled_rows_);
    if (scratch_.chain) {
      RunBetween(*scratch_.chain);
      products_.back().Multiply(filled_rows_);
    }
    StoreOutput();
  }

  void CopyLeft() {
    BlockProduct& first = products_.front();
    v_.For(filled_rows_, [&](Index row) {
      v_.ForTiles(first.depth(), v_.vector_bytes() / SizeOf(plan_.dot.operand()), [&](Index start, int64_t count) {
        first.StoreLeft(row, start, v_.Load(At(kLeft, row, start), op_.left.dtype, count));
      });
      first.FinishLeftRow(row);
    });
  }

  void RunBetween(const RowChain& chain) {
    const auto emit_rows = [&](int64_t together, const std::function<Index(int64_t)>& row_of) {
      const auto load = [&](int input, int64_t row, Index start, Index count, int64_t lanes) {
        if (input == 0) return products_.front().LoadSums(row_of(row), start, count, lanes);
        const size_t operand = kFirstExtra + input - 1;
        return v_.LoadSome(At(operand, row_of(row), start), operands_[operand].dtype, count, lanes);
      };
      const auto store = [&](int, int64_t row, Index start, Index count, Vec values) {
        products_.back().StoreLeft(row_of(row), start, count.known() ? v_.Resize(values, count.constant) : values);
      };
      chain.Emit(v_, arguments_.scratch + scratch_.for_chain, together, {load, store});
    };
    const int64_t together = plan_.schedule.tile_rows();
    if (filled_rows_.known()) {
      v_.ForOverlappingTiles(filled_rows_, together, [&](Index first, int64_t rows) {
        emit_rows(rows, [&](int64_t row) { return first + row; });
      });
    } else {
      v_.For(CeilDiv(filled_rows_, together), [&](Index turn) {
        emit_rows(together, [&](int64_t row) { return Min(turn * together + row, filled_rows_ - 1); });
      });
    }
    v_.For(filled_rows_, [&](Index row) { products_.back().FinishLeftRow(row); });
  }

  void StoreOutput() {
    BlockProduct& last = products_.back();
    v_.For(rows_, [&](Index row) {
      v_.ForTiles(last.columns(), v_.lanes(), [&](Index start, int64_t count) {
        const Vec sums = last.LoadSums(row, start, count, PowerOfTwoFrom(count));
        v_.Store(At(kOutput, row, start), v_.Resize(v_.Evaluate(op_.tail, {sums}), count));
      });
    });
  }

  VectorBuilder& v_;
  const Products& op_;
  const ProductsPlan& plan_;
  const KernelArguments& arguments_;
  const std::vector<Operand> operands_;
  const ProductsScratch scratch_;
  const int64_t block_rows_;
  const Index all_rows_;
  const Index blocks_;  // Of one matrix.
  std::vector<BlockProduct> products_;

  // Of the unit that is being emitted.
  std::vector<Pointer> matrices_;  // For each operand.
  Index first_row_;
  Index rows_;
  Index filled_rows_;
};

Size ScratchBytes(const KernelSpec& spec) { return ProductsScratch(spec).layout.size(); }

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  ProductsEmitter(v, spec, arguments).Emit();
}

// Only a trial has a right side before the kernel runs, and the kernel packs it as it would any other.
std::string Pack(const Layer& layer, const KernelSpec&) { return std::string(layer.weights.bytes()); }

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, Units};

}  // namespace hone::products
