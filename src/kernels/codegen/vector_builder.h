// The vector operations that emitters are written in. What differs between ISAs is hidden in here, or named by the
// plan.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "src/kernels/codegen/ir.h"
#include "src/kernels/target/target.h"
#include "src/model/graph/array.h"
#include "src/model/graph/formula.h"
#include "src/model/graph/quantization.h"

namespace llvm {
class Type;
}

namespace hone {

class VectorBuilder : public ControlFlow {
 public:
  VectorBuilder(llvm::IRBuilderBase& ir, Target target) : ControlFlow(ir), target_(std::move(target)) {}

  const Isa& isa() const { return *target_.isa; }
  int64_t vector_bytes() const { return target_.isa->vector_bits / 8; }
  // Of 32-bit values in the widest vector.
  int64_t lanes() const { return vector_bytes() / 4; }

  // Memory needs no alignment, and nothing beyond the given lanes is touched.
  Vec Load(Pointer from, DType dtype, int64_t lanes);
  // For sums that start alike. Arm's multiplies overwrite theirs, and there a load is cheaper than a move.
  Vecs LoadCopies(Pointer from, DType dtype, int64_t lanes, int64_t copies);
  // Loads `count` lanes, and fills up to `lanes` with zeros.
  Vec LoadFirst(Pointer from, DType dtype, int64_t count, int64_t lanes) {
    return Resize(Load(from, dtype, count), lanes);
  }
  // The same for a count that may be known only when the kernel runs.
  Vec LoadSome(Pointer from, DType dtype, Index count, int64_t lanes);
  void StoreSome(Pointer to, Vec value, Index count);
  // The first `count` lanes of `a`, and the others of `rest`.
  Vec KeepFirst(Vec a, Index count, Vec rest);
  // Repeats `count` elements until there are `lanes`.
  Vec LoadRepeated(Pointer from, DType dtype, int64_t count, int64_t lanes);
  Index LoadIndex(Pointer from, DType dtype);
  void Store(Pointer to, Vec value);
  void StoreIndex(Pointer to, DType dtype, Index value) { Store(to, SplatIndex(value, dtype, 1)); }
  // Into cache level 1 or 2. The address need not be valid.
  void Prefetch(Pointer address, int level);
  // Read-only data in the generated code.
  Pointer Data(absl::string_view bytes);
  // Calls a function of src/runtime/ that returns nothing.
  void CallRuntime(const std::string& name, const std::vector<std::variant<Pointer, Index>>& arguments);

  Vec Constant(const Array& values);
  Vec Splat(DType dtype, double value, int64_t lanes);
  Vec SplatIndex(Index value, DType dtype, int64_t lanes);
  // The same for any type of number.
  Vec SplatCount(Index count, DType dtype, int64_t lanes) {
    return count.known() ? Splat(dtype, static_cast<double>(count.constant), lanes)
                         : Convert(SplatIndex(count, DType::kInt32, lanes), dtype);
  }
  // result[i] = (a, then b)[picks[i]]. `b` has the lanes of `a`.
  Vec Shuffle(Vec a, Vec b, const IntList& picks);
  Vec Shuffle(Vec a, const IntList& picks) { return Shuffle(a, a, picks); }
  Vec Slice(Vec a, int64_t first, int64_t count);
  // Cuts, or extends with zeros.
  Vec Resize(Vec a, int64_t lanes);
  // Of vectors with equal lanes.
  Vec Concat(Vecs parts);
  Vec Bitcast(Vec a, DType dtype);
  // The first lane of a vector of integers.
  Index FirstLane(Vec a);
  // A vector of bools as the bits of a number, the first lane lowest. REQUIRES: it has fewer than 64.
  Index BitsOfLanes(Vec truths);
  // The same value. On x86-64, LLVM computes those that pass through here in that order, and does not regroup their
  // sums, either of which would take more registers than a full tile leaves.
  Vec InOrder(Vec a);

  // These mean what the operations of a formula mean.
  Vec Convert(Vec a, DType dtype);
  Vec Apply(Opcode op, Vec a, Vec b);
  Vec Sqrt(Vec a);
  Vec Round(Vec a);
  // a * b + c, rounded once. REQUIRES: the ISA has the instruction.
  Vec FusedMultiplyAdd(Vec a, Vec b, Vec c);
  Vec Select(Vec condition, Vec a, Vec b);
  Vec Add(Vec a, Vec b) { return Apply(Opcode::kAdd, a, b); }
  Vec Sub(Vec a, Vec b) { return Apply(Opcode::kSub, a, b); }
  Vec Mul(Vec a, Vec b) { return Apply(Opcode::kMul, a, b); }
  Vec Min(Vec a, Vec b) { return Apply(Opcode::kMin, a, b); }
  Vec Max(Vec a, Vec b) { return Apply(Opcode::kMax, a, b); }
  // Of int8, as uint8.
  Vec Magnitude(Vec a);
  // Of unsigned integers.
  Vec AddSaturating(Vec a, Vec b);
  // Of uint8, rounded up.
  Vec Average(Vec a, Vec b);
  // Combines the halves until one lane is left. REQUIRES: the lanes are a power of two.
  Vec Fold(Opcode op, Vec a);
  // The values of `formula` for these inputs, which have equal lanes.
  Vec Evaluate(const Formula& formula, const Vecs& inputs) { return EvaluateTogether(formula, {inputs}).front(); }
  // For several sets of inputs, operation by operation, so that the core can overlap their chains of latencies.
  Vecs EvaluateTogether(const Formula& formula, const std::vector<Vecs>& inputs);
  // The same for one to four sets of equal whole vectors, whose bytes it gives in one. That takes fewer steps than
  // rounding each alone. `together` is how many are worked on at a time.
  Vec EvaluateToBytes(const RoundedFormula& formula, const std::vector<Vecs>& inputs, int64_t together);
  // How many vectors that is worth doing for, given the registers and the size of the code.
  int64_t VectorsTogether(const Formula& formula, bool has_all_registers = false) const;
  // To the type of a dot step's operand. Between int8 and uint8 this adds or subtracts 128.
  Vec ToOperand(Vec a, DType operand);

  // The rest are lowered for each ISA, in lowerings.cc.

  // Adds to each lane of `sums` the products of its share of `activations` and `weights`. Exact for integers. For a
  // matrix instruction, each operand is two rows of 8 bytes, and `sums` is their 2x2 product, by rows.
  Vec MultiplyAccumulate(const Multiply& multiply, Vec sums, Vec activations, Vec weights);
  // One pixel's step, for each vector of weights. Sums of int16 take the ISA's short multiply, and keep its products.
  void MultiplyRow(const Multiply& multiply, std::span<Vec> sums, Vec activations, const Vecs& weights);
  // For the ISA's short multiply: the products of bytes, in two int16 for each lane of its sums. On x86-64 each is the
  // sum of two neighbours' products, which saturates.
  Vec ShortProducts(Vec activations, Vec weights);
  // Adds to each int32 the two int16 that lie in its place.
  Vec AddPairs(Vec sums, Vec words);
  // The first halves of both vectors, and their second halves. It takes sums into and out of a matrix instruction's
  // order.
  std::array<Vec, 2> ExchangeHalves(Vec a, Vec b);
  // Ties to even. Above the range of int32 the result is unspecified; below it, it is the lowest int32.
  Vec RoundToInt(Vec a);
  // Packs one to four int32 vectors into one vector of bytes: saturate(value + zero_point), then clamped.
  struct Narrowing {
    DType dtype;
    std::optional<Pointer> zero_point;  // To an int16, twice over.
    std::optional<Pointer> bounds;      // To the minimum as a byte four times over, then the maximum likewise.
  };
  Vec Narrow(Vecs values, const Narrowing& narrowing);
  // Of int32 lanes, with their signs. All lanes of `count` are equal, and less than 32.
  Vec ShiftRight(Vec a, Vec count);
  // Whether a dot step of int16 costs less than a multiply of int32. Only then can the next two be used.
  bool MultipliesWordPairs() const { return is_x86(); }
  // Saturates two int32 vectors to one of int16, in which they take turns, four values at a time.
  Vec PackWords(Vec a, Vec b);
  // Widens two vectors of bytes to one of int16, in that same order.
  Vec WidenInPackedOrder(Vec a, Vec b);
  // rows[0][0], rows[1][0], ..., rows[0][1], ..., cut into as many vectors as there are rows (1, 2 or 4).
  Vecs Interleave(Vecs rows);
  // Alternates `unit` bytes of `a` and of `b`, from the low (0) or the high half of each 16 bytes.
  Vec ZipWithinBlocks(Vec a, Vec b, int64_t unit, int64_t half);
  // table[x] for each byte of a vector of 16, 32 or 64, indexed by its bits.
  Vec LookUp(Pointer table, Vec x);
  bool LookUpBeatsScalarLoads() const { return !is_baseline_x86(); }

 private:
  friend class Tiles;

  llvm::Type* TypeOf(DType dtype, int64_t lanes) const;
  Vec Intrinsic(const std::string& name, DType dtype, int64_t lanes, const Vecs& arguments,
                std::optional<int> immediate = {});
  Vec FirstLanes(Index count, int64_t lanes);
  Vec ConvertFloat16(Vec a);
  Vec Divide(Vec a, Vec b);
  Vec Perform(const Operation& operation, const Vecs& earlier, const Vecs& inputs);
  Vec LookUpEachLane(Pointer table, Vec x);
  Vec WordProducts(Vec activations, Vec weights);
  Vec Pack(Vec a, Vec b, DType dtype);
  bool is_x86() const { return target_.architecture() == Architecture::kX86; }

  bool is_baseline_x86() const { return is_x86() && !target_.has(runtime::kAvx2); }

  Target target_;
};

}  // namespace hone
