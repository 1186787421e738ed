#include "tests/support/vector_emulation.h"

#include <map>

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "src/base/status.h"

namespace hone {
namespace {

using llvm::IRBuilder;
using llvm::Value;

unsigned LanesOf(const Value* vector) { return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements(); }

// These work on each 128-bit block alone, so AVX2's form does each half.
Value* ByHalves(IRBuilder<>& ir, llvm::CallInst& call, const std::string& avx2_name, unsigned operands) {
  auto* half_type = llvm::VectorType::getHalfElementsVectorType(llvm::cast<llvm::VectorType>(call.getType()));
  std::vector<Value*> halves;
  for (const unsigned half : {0, 1}) {
    std::vector<Value*> arguments;
    for (unsigned i = 0; i < operands; ++i) {
      const unsigned lanes = LanesOf(call.getArgOperand(i)) / 2;
      arguments.push_back(
          ir.CreateShuffleVector(call.getArgOperand(i), llvm::createSequentialMask(half * lanes, lanes, 0)));
    }
    halves.push_back(
        ir.CreateIntrinsic(half_type, llvm::Function::lookupIntrinsicID("llvm.x86." + avx2_name), arguments));
  }
  return llvm::concatenateVectors(ir, halves);
}

// vpdpbusd for a depth of 4, whose first operand is unsigned, and vpdpwssd for a depth of 2.
Value* DotProduct(IRBuilder<>& ir, llvm::CallInst& call, unsigned depth) {
  Value* sums = call.getArgOperand(0);
  const unsigned lanes = LanesOf(sums);
  auto* narrow = llvm::FixedVectorType::get(ir.getIntNTy(32 / depth), lanes * depth);
  for (unsigned k = 0; k < depth; ++k) {
    const auto element = [&](unsigned operand, bool is_signed) {
      Value* all = ir.CreateBitCast(call.getArgOperand(operand), narrow);
      return ir.CreateIntCast(ir.CreateShuffleVector(all, llvm::createStrideMask(k, depth, lanes)), sums->getType(),
                              is_signed);
    };
    sums = ir.CreateAdd(sums, ir.CreateMul(element(1, /*is_signed=*/depth == 2), element(2, /*is_signed=*/true)));
  }
  return sums;
}

// vpermi2b: the low 7 bits of each index pick a byte of two tables.
Value* PermuteBytes(IRBuilder<>& ir, llvm::CallInst& call) {
  Value* table = llvm::concatenateVectors(ir, {call.getArgOperand(0), call.getArgOperand(2)});
  Value* result = call.getArgOperand(1);
  for (uint64_t lane = 0; lane < LanesOf(result); ++lane) {
    Value* index = ir.CreateAnd(ir.CreateExtractElement(call.getArgOperand(1), lane), 127);
    result = ir.CreateInsertElement(result, ir.CreateExtractElement(table, index), lane);
  }
  return result;
}

// `name` is what follows "llvm.x86.avx512.". Null if it is unknown.
Value* Replacement(llvm::CallInst& call, llvm::StringRef name) {
  static const std::map<llvm::StringRef, std::string> binary = {
      {"pmaddw.d.512", "avx2.pmadd.wd"}, {"pmaddubs.w.512", "avx2.pmadd.ub.sw"}, {"packssdw.512", "avx2.packssdw"},
      {"packsswb.512", "avx2.packsswb"}, {"packuswb.512", "avx2.packuswb"},      {"psrav.d.512", "avx2.psrav.d.256"},
      {"pshuf.b.512", "avx2.pshuf.b"}};
  IRBuilder<> ir(&call);
  if (binary.contains(name)) return ByHalves(ir, call, binary.at(name), /*operands=*/2);
  if (name == "mask.cvtps2dq.512") return ByHalves(ir, call, "avx.cvt.ps2dq.256", /*operands=*/1);
  if (name.starts_with("vpdpbusd")) return DotProduct(ir, call, /*depth=*/4);
  if (name.starts_with("vpdpwssd")) return DotProduct(ir, call, /*depth=*/2);
  return name == "vpermi2var.qi.512" ? PermuteBytes(ir, call) : nullptr;
}

}  // namespace

void LowerToAvx2(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call != nullptr && call->isInlineAsm()) {  // VectorBuilder::InOrder, which needs a register of the full width.
      call->replaceAllUsesWith(call->getArgOperand(0));
      call->eraseFromParent();
      continue;
    }
    if (call == nullptr || call->getCalledFunction() == nullptr) continue;
    llvm::StringRef name = call->getCalledFunction()->getName();
    if (!name.consume_front("llvm.x86.avx512.")) continue;
    Value* replacement = Replacement(*call, name);
    HONE_CHECK(replacement != nullptr);
    call->replaceAllUsesWith(replacement);
    call->eraseFromParent();
  }
}

}  // namespace hone
