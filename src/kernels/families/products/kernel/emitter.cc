//   for each unit (a block of rows of one matrix of the batch):
//     pack the right sides, unless the unit before had the same
//     copy the block's left side, and multiply
//     for attention: turn a few rows of sums at a time into the second left side, and multiply again
//     store the sums through the tail
//
// Attention goes another way in the runs that have few rows; see ../few_rows.h.
#include "src/kernels/codegen/row_chain.h"
#include "src/kernels/families/products/kernel/block_product.h"
#include "src/kernels/families/products/kernel/few_rows_emitter.h"

namespace hone::products {
namespace {

using op::Products;

const Products& ProductsOf(const KernelSpec& spec) { return spec.fusion().products.value(); }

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

Size CountBlocks(const KernelSpec& spec) {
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
    matrices_.emplace(v_, op_, arguments_, matrix);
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
  Index RowInMatrix(Index row) const { return first_row_ + (rows_.known() ? row : Min(row, rows_ - 1)); }
  Pointer At(size_t operand, Index row, Index column) const { return matrices_->At(operand, RowInMatrix(row), column); }

  // Of the keys that any row of the block sees. In whole vectors of the softmax, its sums are those of all keys.
  Index CountKeysSeen() {
    const Vecs most = v_.ForCarrying(0, rows_, {v_.Splat(DType::kInt32, 0, 1)}, [&](Index row, Vecs so_far) {
      return Vecs{v_.Max(v_.SplatIndex(matrices_->SpanOf(first_row_ + row).end, DType::kInt32, 1), so_far[0])};
    });
    return Min(RoundUp(v_.FirstLane(most[0]), RowChain::kLanes), products_.front().columns());
  }

  void EmitUnit(Index unit) {
    Locate(unit / blocks_, unit % blocks_);
    v_.If(Either(Equal(unit, arguments_.begin), Equal(unit % (blocks_ * op_.group), 0)), [&] {
      products_.front().PackRight(matrices_->Start(kFirstRight));
      if (op_.is_attention()) products_.back().PackRight(matrices_->Start(kSecondRight));
    });
    CopyLeft();
    const std::optional<Index> keys = op_.spans.empty() ? std::nullopt : std::optional(CountKeysSeen());
    products_.front().Multiply(filled_rows_, {.columns = keys});
    if (scratch_.chain) {
      RunBetween(*scratch_.chain, keys);
      products_.back().Multiply(filled_rows_, {.depth = keys});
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

  void RunBetween(const RowChain& chain, std::optional<Index> keys) {
    const auto emit_rows = [&](int64_t together, const std::function<Index(int64_t)>& row_of) {
      const auto load = [&](int input, int64_t row, Index start, Index count, int64_t lanes) {
        if (input == 0) return products_.front().LoadSums(row_of(row), start, count, lanes);
        const size_t operand = kFirstExtra + input - 1;
        return v_.LoadSome(At(operand, row_of(row), start), matrices_->dtype(operand), count, lanes);
      };
      const auto store = [&](int, int64_t row, Index start, Index count, Vec values) {
        products_.back().StoreLeft(row_of(row), start, count.known() ? v_.Resize(values, count.constant) : values);
        if (op_.gives_weights) v_.StoreSome(matrices_->WeightAt(RowInMatrix(row_of(row)), start), values, count);
      };
      chain.Emit(v_, arguments_.scratch + scratch_.for_chain, together, {load, store}, keys);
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
  const ProductsScratch scratch_;
  const int64_t block_rows_;
  const Index all_rows_;
  const Index blocks_;  // Of one matrix.
  std::vector<BlockProduct> products_;

  // Of the unit that is being emitted.
  std::optional<Matrices> matrices_;
  Index first_row_;
  Index rows_;
  Index filled_rows_;
};

Size Units(const KernelSpec& spec) {
  const std::optional<FewRows> few = FewRows::Of(ProductsOf(spec));
  if (!few) return CountBlocks(spec);
  if (spec.fusion().stage == Fusion::kCombining) return few->is_used * few->groups;
  const Size of_few_rows = few->groups * (spec.fusion().stage == Fusion::kChunks ? few->chunks : 1);
  return few->is_used * of_few_rows + (1 - few->is_used) * CountBlocks(spec);
}

Size ScratchBytes(const KernelSpec& spec) {
  if (spec.fusion().stage == Fusion::kCombining) return 0;
  const Size of_blocks = ProductsScratch(spec).layout.size();
  const std::optional<FewRows> few = FewRows::Of(ProductsOf(spec));
  if (!few) return of_blocks;
  const Size of_few_rows =
      FewRowsEmitter::kScratchBytes + (spec.fusion().stage == Fusion::kWhole ? few->group_bytes : 0);
  return few->is_used == 1 ? of_few_rows : Greater(of_few_rows, of_blocks);
}

void EmitFewRows(VectorBuilder& v, const KernelSpec& spec, const FewRows& few, const KernelArguments& arguments) {
  const Products& attention = ProductsOf(spec);
  const Fusion::Stage stage = spec.fusion().stage;
  const Index chunks = v.At(few.chunks);
  v.For(arguments.begin, arguments.end, [&](Index unit) {
    const Index group = stage == Fusion::kChunks ? unit / chunks : unit;
    const size_t shared =
        kFirstExtra + attention.extras.size() + attention.spans.size() + (attention.gives_weights ? 1 : 0);
    const Pointer results = stage == Fusion::kWhole ? arguments.scratch + FewRowsEmitter::kScratchBytes
                                                    : arguments.operands[shared] + group * v.At(few.group_bytes);
    FewRowsEmitter emitter(v, attention, few, arguments, group, arguments.scratch, results);
    if (stage == Fusion::kChunks) return emitter.EmitChunk(unit % chunks);
    if (stage == Fusion::kWhole) v.For(chunks, [&](Index chunk) { emitter.EmitChunk(chunk); });
    emitter.EmitCombining();
  });
}

void Emit(VectorBuilder& v, const KernelSpec& spec, const KernelArguments& arguments) {
  const auto emit_blocks = [&] { ProductsEmitter(v, spec, arguments).Emit(); };
  const std::optional<FewRows> few = FewRows::Of(ProductsOf(spec));
  if (!few) return emit_blocks();
  const auto emit_few_rows = [&] { EmitFewRows(v, spec, *few, arguments); };
  if (spec.fusion().stage == Fusion::kCombining) return emit_few_rows();
  v.If(Equal(v.At(few->is_used), 1), emit_few_rows, emit_blocks);
}

// Only a trial has a right side before the kernel runs, and the kernel packs it as it would any other.
std::string Pack(const Layer& layer, const KernelSpec&) { return std::string(layer.weights.bytes()); }

}  // namespace

extern const KernelWriter kWriter = {ScratchBytes, Emit, Pack, Units};

}  // namespace hone::products
