#include "src/kernels/codegen/ir.h"

#include "llvm/IR/IRBuilder.h"

namespace hone {
namespace {

llvm::IRBuilderBase& BuilderOf(Index a, Index b) { return *(a.known() ? b.ir : a.ir); }

Condition Compare(llvm::CmpInst::Predicate predicate, Index a, Index b, bool if_known) {
  if (a.known() && b.known()) return {.constant = if_known};
  llvm::IRBuilderBase& ir = BuilderOf(a, b);
  return {&ir, ir.CreateICmp(predicate, ToLlvm(ir, a), ToLlvm(ir, b))};
}

llvm::BasicBlock* NewBlock(llvm::IRBuilderBase& ir) {
  return llvm::BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

// From one size of tile to the next, where they cover a rest that is not known.
constexpr int64_t kShrinking = 4;

// As FloorDivide, for operands of any sign.
Index FloorOf(const Size::Atom& quotient, Index a, Index divisor) {
  if (quotient.a.least() >= 0 && quotient.b.least() > 0) return a / divisor;
  const Index sign = Select(Less(divisor, 0), -1, 1);
  const Index positive = Max(divisor * sign, 1);
  a = a * sign;
  const Index floor = Select(Less(a, 0), 0 - CeilDiv(Max(0 - a, 0), positive), Max(a, 0) / positive);
  return Select(Equal(divisor, 0), 0, floor);
}

}  // namespace

llvm::Value* ToLlvm(llvm::IRBuilderBase& ir, Index index) {
  if (index.known()) return ir.getInt64(index.constant);
  return index.constant == 0 ? index.variable : ir.CreateNSWAdd(index.variable, ir.getInt64(index.constant));
}

llvm::Value* ToLlvm(Pointer pointer) {
  return pointer.offset == 0 ? pointer.base
                             : pointer.ir->CreatePtrAdd(pointer.base, pointer.ir->getInt64(pointer.offset));
}

Index operator+(Index a, Index b) {
  if (a.known()) return {b.ir, b.variable, a.constant + b.constant};
  return {a.ir, b.known() ? a.variable : a.ir->CreateNSWAdd(a.variable, b.variable), a.constant + b.constant};
}

Index operator-(Index a, Index b) { return a + b * -1; }

Index operator*(Index a, Index b) {
  if (!b.known() && a.known()) std::swap(a, b);
  if (!b.known()) return {a.ir, a.ir->CreateNSWMul(ToLlvm(*a.ir, a), ToLlvm(*a.ir, b))};
  const int64_t factor = b.constant;
  if (a.known() || factor == 0) return a.constant * factor;
  return {a.ir, factor == 1 ? a.variable : a.ir->CreateNSWMul(a.variable, a.ir->getInt64(factor)), a.constant * factor};
}

Index operator/(Index a, Index divisor) {
  if (divisor.known() && a.known()) return a.constant / divisor.constant;
  if (divisor.known() && divisor.constant == 1) return a;
  llvm::IRBuilderBase& ir = BuilderOf(a, divisor);
  return {&ir, ir.CreateUDiv(ToLlvm(ir, a), ToLlvm(ir, divisor))};
}

Index operator%(Index a, Index divisor) {
  if (divisor.known() && (a.known() || divisor.constant == 1)) return a.constant % divisor.constant;
  llvm::IRBuilderBase& ir = BuilderOf(a, divisor);
  return {&ir, ir.CreateURem(ToLlvm(ir, a), ToLlvm(ir, divisor))};
}

Index Min(Index a, Index b) { return Select(Less(a, b), a, b); }
Index Max(Index a, Index b) { return Select(Less(a, b), b, a); }

Condition Equal(Index a, Index b) { return Compare(llvm::CmpInst::ICMP_EQ, a, b, a.constant == b.constant); }
Condition Less(Index a, Index b) { return Compare(llvm::CmpInst::ICMP_SLT, a, b, a.constant < b.constant); }
Condition Inside(Index index, Index size) {
  return Compare(llvm::CmpInst::ICMP_ULT, index, size, index.constant >= 0 && index.constant < size.constant);
}

Condition Both(Condition a, Condition b) {
  if (a.value == nullptr) return a.constant ? b : a;
  if (b.value == nullptr) return b.constant ? a : b;
  return {a.ir, a.ir->CreateAnd(a.value, b.value)};
}

Condition Not(Condition a) { return {a.ir, a.value == nullptr ? nullptr : a.ir->CreateNot(a.value), !a.constant}; }
Condition Either(Condition a, Condition b) { return Not(Both(Not(a), Not(b))); }

Index Select(Condition condition, Index a, Index b) {
  if (condition.value == nullptr) return condition.constant ? a : b;
  llvm::IRBuilderBase& ir = *condition.ir;
  return {&ir, ir.CreateSelect(condition.value, ToLlvm(ir, a), ToLlvm(ir, b))};
}

Pointer operator+(Pointer pointer, Index bytes) {
  return {pointer.ir, bytes.known() ? pointer.base : pointer.ir->CreatePtrAdd(pointer.base, bytes.variable),
          pointer.offset + bytes.constant};
}

Condition Equal(Pointer a, Pointer b) { return {a.ir, a.ir->CreateICmpEQ(ToLlvm(a), ToLlvm(b))}; }

Pointer Select(Condition condition, Pointer a, Pointer b) {
  if (condition.value == nullptr) return condition.constant ? a : b;
  return {a.ir, a.ir->CreateSelect(condition.value, ToLlvm(a), ToLlvm(b))};
}

Vecs ControlFlow::ForCarrying(Index begin, Index end, const Vecs& initial,
                              const std::function<Vecs(Index, Vecs)>& body) {
  return Loop(Less(begin, end), begin, end, initial, body);
}

Vecs ControlFlow::ForCarryingAtLeastOnce(Index begin, Index end, const Vecs& initial,
                                         const std::function<Vecs(Index, Vecs)>& body) {
  return Loop(Condition(), begin, end, initial, body);
}

Vecs ControlFlow::Loop(Condition runs, Index begin, Index end, const Vecs& initial,
                       const std::function<Vecs(Index, Vecs)>& body) {
  if (runs.value == nullptr && !runs.constant) return initial;
  if (begin.known() && end.known() && end.constant == begin.constant + 1) return body(begin, initial);

  llvm::Value* first = ToLlvm(ir_, begin);
  llvm::Value* limit = ToLlvm(ir_, end);
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  llvm::BasicBlock* loop = NewBlock(ir_);
  ir_.SetInsertPoint(loop);
  const auto phi_from_before = [&](llvm::Value* value) {
    llvm::PHINode* phi = ir_.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, before);
    return phi;
  };
  llvm::PHINode* counter = phi_from_before(first);
  Vecs carried = initial;
  for (Vec& vec : carried) vec.value = phi_from_before(vec.value);

  Vecs results = body(Index(&ir_, counter), carried);
  llvm::BasicBlock* last = ir_.GetInsertBlock();
  llvm::BasicBlock* after = NewBlock(ir_);
  llvm::Value* next = ir_.CreateNSWAdd(counter, ir_.getInt64(1));
  ir_.CreateCondBr(ir_.CreateICmpNE(next, limit), loop, after);
  counter->addIncoming(next, last);
  for (size_t i = 0; i < carried.size(); ++i)
    llvm::cast<llvm::PHINode>(carried[i].value)->addIncoming(results[i].value, last);

  ir_.SetInsertPoint(before);
  if (runs.value == nullptr) {
    ir_.CreateBr(loop);
  } else {
    ir_.CreateCondBr(runs.value, loop, after);
  }
  ir_.SetInsertPoint(after);
  if (runs.value == nullptr) return results;
  // A loop that did not run leaves the initial values.
  for (size_t i = 0; i < results.size(); ++i) {
    llvm::PHINode* merged = phi_from_before(initial[i].value);
    merged->addIncoming(results[i].value, last);
    results[i].value = merged;
  }
  return results;
}

void ControlFlow::For(Index begin, Index end, const std::function<void(Index)>& body) {
  ForCarrying(begin, end, {}, [&](Index i, const Vecs&) {
    body(i);
    return Vecs();
  });
}

void ControlFlow::ForUnevenly(Index begin, Index end, const std::function<Index(Index)>& body) {
  llvm::Value* start = ToLlvm(ir_, begin);
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  llvm::BasicBlock* loop = NewBlock(ir_);
  ir_.CreateBr(loop);
  ir_.SetInsertPoint(loop);
  llvm::PHINode* counter = ir_.CreatePHI(start->getType(), 2);
  counter->addIncoming(start, before);
  llvm::Value* next = ToLlvm(ir_, body(Index(&ir_, counter)));
  counter->addIncoming(next, ir_.GetInsertBlock());
  llvm::BasicBlock* after = NewBlock(ir_);
  ir_.CreateCondBr(ir_.CreateICmpSLT(next, ToLlvm(ir_, end)), loop, after);
  ir_.SetInsertPoint(after);
}

void ControlFlow::ForTiles(Index total, int64_t tile, const TileBody& body) {
  if (total.known()) return ForTilesAndRest(total, tile, body);
  Index done = 0;
  for (int64_t size = tile; size > 0; size = size == 1 ? 0 : std::max<int64_t>(size / kShrinking, 1)) {
    const Index count = (total - done) / size;
    For(count, [&](Index i) { body(done + i * size, size); });
    done = done + count * size;
  }
}

void ControlFlow::ForTilesAndRest(Index total, int64_t tile, const TileBody& body) {
  For(total / tile, [&](Index i) { body(i * tile, tile); });
  const Index rest = total % tile;
  if (rest.known()) {
    if (rest.constant > 0) body(total - rest, rest.constant);
    return;
  }
  for (int64_t size = 1; size < tile; ++size) If(Equal(rest, size), [&] { body(total - size, size); });
}

void ControlFlow::ForOverlappingTiles(Index total, int64_t tile, const TileBody& body) {
  if (!total.known()) {
    const auto overlapping = [&] {
      For(CeilDiv(total, tile), [&](Index i) { body(Min(i * tile, total - tile), tile); });
    };
    if (tile == 1) return For(total, [&](Index i) { body(i, 1); });
    return If(Less(total, tile), [&] { ForTiles(total, std::max<int64_t>(tile / kShrinking, 1), body); }, overlapping);
  }
  const int64_t length = total.constant;
  if (length <= 0) return;
  tile = std::min(tile, length);
  For(length / tile, [&](Index i) { body(i * tile, tile); });
  if (length % tile > 0) body(length - tile, tile);
}

void ControlFlow::ForRegisterTiles(Index total, int64_t tile, const TileBody& body) {
  constexpr int64_t kMostSizes = 6;
  if (total.known() || tile <= kMostSizes) return ForTilesAndRest(total, tile, body);
  For(total / tile, [&](Index i) { body(i * tile, tile); });
  const Index done = total / tile * tile;
  ForTilesAndRest(total - done, kShrinking, [&](Index start, int64_t size) { body(done + start, size); });
}

void ControlFlow::ReadSymbolsFrom(Pointer symbols) {
  sizes_block_ = ir_.GetInsertBlock();
  llvm::BasicBlock* body = NewBlock(ir_);
  ir_.CreateBr(body);
  ir_.SetInsertPoint(body);
  const auto load = [this, symbols](const Size::Atom& symbol) {
    return Index(&ir_, ir_.CreateLoad(ir_.getInt64Ty(), ToLlvm(symbols + symbol.number * SizeOf(DType::kInt64))));
  };
  const auto apply = [](const Size::Atom& atom, Index a, Index b) {
    if (atom.kind == Size::Atom::kQuotient) return FloorOf(atom, a, b);
    return atom.kind == Size::Atom::kMin ? Min(a, b) : Max(a, b);
  };
  sizes_.emplace(SizeFolder<Index>::Arithmetic{.constant = [](int64_t value) { return Index(value); },
                                               .symbol = load,
                                               .add = std::plus(),
                                               .multiply = std::multiplies(),
                                               .apply = apply});
}

Index ControlFlow::At(const Size& size) const {
  if (size.known()) return size.known_value();
  if (!sizes_) FailCheck("a kernel with open sizes reads its symbols", __FILE_NAME__, __LINE__);
  const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
  ir_.SetInsertPoint(sizes_block_->getTerminator());
  return (*sizes_)(size);
}

void ControlFlow::If(Condition condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  if (condition.value == nullptr) {
    if (const auto& taken = condition.constant ? then : otherwise) taken();
    return;
  }
  llvm::BasicBlock* then_block = NewBlock(ir_);
  llvm::BasicBlock* otherwise_block = NewBlock(ir_);
  llvm::BasicBlock* after = NewBlock(ir_);
  ir_.CreateCondBr(condition.value, then_block, otherwise_block);
  for (const auto& [block, body] : {std::pair(then_block, &then), std::pair(otherwise_block, &otherwise)}) {
    ir_.SetInsertPoint(block);
    if (*body) (*body)();
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
}

}  // namespace hone
