// Scalars and control flow for emitters. Basic blocks and phi nodes stay in here, and LLVM's headers stay out of
// emitters.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "src/model/graph/size_folder.h"
#include "src/model/graph/tensor_type.h"

namespace llvm {
class BasicBlock;
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace hone {

// A 64-bit integer. Constants fold, and a constant term stays apart so that it ends up in an instruction's
// displacement.
struct Index {
  llvm::IRBuilderBase* ir = nullptr;
  llvm::Value* variable = nullptr;
  int64_t constant = 0;

  Index(int64_t value = 0) : constant(value) {}  // NOLINT(google-explicit-constructor): a number is an index.
  Index(llvm::IRBuilderBase* builder, llvm::Value* value, int64_t term = 0)
      : ir(builder), variable(value), constant(term) {}
  bool known() const { return variable == nullptr; }
  int64_t known_value() const {
    HONE_CHECK(known());
    return constant;
  }
};

Index operator+(Index a, Index b);
Index operator-(Index a, Index b);
Index operator*(Index a, Index b);
// For dividends that are not negative, and positive divisors.
Index operator/(Index a, Index divisor);
Index operator%(Index a, Index divisor);
inline Index CeilDiv(Index a, Index divisor) { return (a + (divisor - 1)) / divisor; }
inline Index RoundUp(Index a, Index multiple) { return CeilDiv(a, multiple) * multiple; }
Index Min(Index a, Index b);
Index Max(Index a, Index b);

// Null `value` means that it is known to be `constant`.
struct Condition {
  llvm::IRBuilderBase* ir = nullptr;
  llvm::Value* value = nullptr;
  bool constant = true;
};

Condition Equal(Index a, Index b);
Condition Less(Index a, Index b);
// 0 <= index < size.
Condition Inside(Index index, Index size);
Condition Both(Condition a, Condition b);
Condition Either(Condition a, Condition b);
Condition Not(Condition a);
Index Select(Condition condition, Index a, Index b);

// Arithmetic is in bytes.
struct Pointer {
  llvm::IRBuilderBase* ir = nullptr;
  llvm::Value* base = nullptr;
  int64_t offset = 0;
};

Pointer operator+(Pointer pointer, Index bytes);
Condition Equal(Pointer a, Pointer b);
Pointer Select(Condition condition, Pointer a, Pointer b);

llvm::Value* ToLlvm(llvm::IRBuilderBase& ir, Index index);
llvm::Value* ToLlvm(Pointer pointer);

// A vector of any length. LLVM splits one that is longer than a register.
struct Vec {
  llvm::Value* value = nullptr;
  DType dtype = DType::kInt32;
  int64_t lanes = 0;
};
using Vecs = std::vector<Vec>;

class ControlFlow {
 public:
  explicit ControlFlow(llvm::IRBuilderBase& ir) : ir_(ir) {}

  // These emit loops; a C++ `for` unrolls. A loop that is known to run once or never is not emitted as one.
  void For(Index begin, Index end, const std::function<void(Index)>& body);
  void For(Index count, const std::function<void(Index)>& body) { For(0, count, body); }
  // A loop whose body gives the number of the next turn, until that is `end` or more. REQUIRES: begin < end.
  void ForUnevenly(Index begin, Index end, const std::function<Index(Index)>& body);
  // Values pass from one turn to the next in registers. Gives those after the last turn.
  Vecs ForCarrying(Index begin, Index end, const Vecs& initial, const std::function<Vecs(Index, Vecs)>& body);
  // The same without the test before the first turn. REQUIRES: begin < end.
  Vecs ForCarryingAtLeastOnce(Index begin, Index end, const Vecs& initial,
                              const std::function<Vecs(Index, Vecs)>& body);

  using TileBody = std::function<void(Index start, int64_t size)>;
  // Covers [0, total) with whole tiles in a loop, then one smaller tile. Where the total is not known, the rest is
  // covered by loops of ever smaller tiles.
  void ForTiles(Index total, int64_t tile, const TileBody& body);
  // The same with at most one smaller tile in either case, which takes code for each size that it may have.
  void ForTilesAndRest(Index total, int64_t tile, const TileBody& body);
  // Covers [0, total) with tiles of one size, the last moved back over its neighbour. A total that is not known may be
  // below one tile, and then it is ForTiles.
  void ForOverlappingTiles(Index total, int64_t tile, const TileBody& body);

  // For tiles that keep sums in registers, where small ones are slow and each size takes much code. Where the total is
  // not known, the rest takes at most two sizes of tile.
  void ForRegisterTiles(Index total, int64_t tile, const TileBody& body);

  void If(Condition condition, const std::function<void()>& then, const std::function<void()>& otherwise = nullptr);

  // Its value when the kernel runs. REQUIRES: it is known, or ReadSymbolsFrom has been called.
  // Each is worked out once, where the kernel starts.
  Index At(const Size& size) const;
  // `symbols` has an int64 for each, by its number. REQUIRES: no loop has been emitted yet.
  void ReadSymbolsFrom(Pointer symbols);

 protected:
  llvm::IRBuilderBase& ir() const { return ir_; }

 private:
  Vecs Loop(Condition runs, Index begin, Index end, const Vecs& initial, const std::function<Vecs(Index, Vecs)>& body);

  llvm::IRBuilderBase& ir_;
  llvm::BasicBlock* sizes_block_ = nullptr;
  mutable std::optional<SizeFolder<Index>> sizes_;
};

}  // namespace hone
