#include "src/kernels/codegen/vector_builder.h"

#include <algorithm>
#include <bit>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "src/model/graph/functions.h"

namespace hone {

// In registers a bool is one bit, and in memory a byte. A float16 is only its bits.
llvm::Type* VectorBuilder::TypeOf(DType dtype, int64_t lanes) const {
  const auto bits = static_cast<unsigned>(dtype == DType::kBool ? 1 : 8 * SizeOf(dtype));
  llvm::Type* element = IsFloat(dtype) ? ir().getFloatTy() : IsReal(dtype) ? ir().getDoubleTy() : ir().getIntNTy(bits);
  return llvm::FixedVectorType::get(element, static_cast<unsigned>(lanes));
}

Vec VectorBuilder::Load(Pointer from, DType dtype, int64_t lanes) {
  if (dtype == DType::kBool)
    return Apply(Opcode::kLess, Splat(DType::kUInt8, 0, lanes), Load(from, DType::kUInt8, lanes));
  return {ir().CreateAlignedLoad(TypeOf(dtype, lanes), ToLlvm(from), llvm::Align(1)), dtype, lanes};
}

Vecs VectorBuilder::LoadCopies(Pointer from, DType dtype, int64_t lanes, int64_t copies) {
  Vecs loaded;
  for (int64_t i = 0; i < copies; ++i) {
    loaded.push_back(i > 0 && is_x86() ? loaded[0] : Load(from, dtype, lanes));
    if (!is_x86()) llvm::cast<llvm::LoadInst>(loaded.back().value)->setVolatile(true);  // Or LLVM would join them.
  }
  return loaded;
}

Vec VectorBuilder::FirstLanes(Index count, int64_t lanes) {
  return Apply(Opcode::kLess, Constant(Array::FromInts(DType::kInt32, {lanes}, Iota(lanes))),
               SplatIndex(count, DType::kInt32, lanes));
}

Vec VectorBuilder::LoadSome(Pointer from, DType dtype, Index count, int64_t lanes) {
  if (count.known()) return LoadFirst(from, dtype, count.constant, lanes);
  if (dtype == DType::kBool)
    return Apply(Opcode::kLess, Splat(DType::kUInt8, 0, lanes), LoadSome(from, DType::kUInt8, count, lanes));
  llvm::Type* type = TypeOf(dtype, lanes);
  return {ir().CreateMaskedLoad(type, ToLlvm(from), llvm::Align(1), FirstLanes(count, lanes).value,
                                llvm::Constant::getNullValue(type)),
          dtype, lanes};
}

void VectorBuilder::StoreSome(Pointer to, Vec value, Index count) {
  if (count.known()) return Store(to, Resize(value, count.constant));
  if (value.dtype == DType::kBool) value = Convert(value, DType::kUInt8);
  ir().CreateMaskedStore(value.value, ToLlvm(to), llvm::Align(1), FirstLanes(count, value.lanes).value);
}

Vec VectorBuilder::KeepFirst(Vec a, Index count, Vec rest) {
  if (!count.known()) return Select(FirstLanes(count, a.lanes), a, rest);
  IntList picks = Iota(a.lanes);
  std::fill(picks.begin() + count.constant, picks.end(), a.lanes);
  return Shuffle(a, rest, picks);
}

Vec VectorBuilder::LoadRepeated(Pointer from, DType dtype, int64_t count, int64_t lanes) {
  if (dtype == DType::kBool) return Shuffle(Load(from, dtype, 1), IntList(lanes));
  if (SizeOf(dtype) * count > 8) return Concat(Vecs(lanes / count, Load(from, dtype, count)));
  // As one scalar, which is the form that becomes a broadcasting load.
  llvm::Type* group =
      IsFloat(dtype) ? ir().getFloatTy() : ir().getIntNTy(static_cast<unsigned>(8 * SizeOf(dtype) * count));
  llvm::Value* repeated = ir().CreateVectorSplat(static_cast<unsigned>(lanes / count),
                                                 ir().CreateAlignedLoad(group, ToLlvm(from), llvm::Align(1)));
  return {ir().CreateBitCast(repeated, TypeOf(dtype, lanes)), dtype, lanes};
}

Index VectorBuilder::LoadIndex(Pointer from, DType dtype) {
  llvm::Value* value = ir().CreateAlignedLoad(TypeOf(dtype, 1)->getScalarType(), ToLlvm(from), llvm::Align(1));
  return {&ir(), ir().CreateIntCast(value, ir().getInt64Ty(), IsSigned(dtype))};
}

void VectorBuilder::Store(Pointer to, Vec value) {
  if (value.dtype == DType::kBool) value = Convert(value, DType::kUInt8);
  const auto bytes = static_cast<uint64_t>(value.lanes * SizeOf(value.dtype));
  // LLVM would make a store, and a shuffle, for each bit of an odd size.
  if (target_.has(runtime::kAvx512) && bytes < 64 && !std::has_single_bit(bytes)) {
    const auto lanes = static_cast<int64_t>(std::max<uint64_t>(std::bit_ceil(bytes), 16)) / SizeOf(value.dtype);
    std::vector<llvm::Constant*> mask;
    std::vector<int> picks;
    for (int lane = 0; lane < lanes; ++lane) {
      mask.push_back(ir().getInt1(lane < value.lanes));
      picks.push_back(lane < value.lanes ? lane : llvm::PoisonMaskElem);
    }
    ir().CreateMaskedStore(ir().CreateShuffleVector(value.value, picks), ToLlvm(to), llvm::Align(1),
                           llvm::ConstantVector::get(mask));
    return;
  }
  ir().CreateAlignedStore(value.value, ToLlvm(to), llvm::Align(1));
}

void VectorBuilder::Prefetch(Pointer address, int level) {
  // For reading, with this locality, as data.
  ir().CreateIntrinsic(llvm::Intrinsic::prefetch, {ir().getPtrTy()},
                       {ToLlvm(address), ir().getInt32(0), ir().getInt32(4 - level), ir().getInt32(1)});
}

Pointer VectorBuilder::Data(absl::string_view bytes) {
  llvm::GlobalVariable* data = ir().CreateGlobalString({bytes.data(), bytes.size()});
  data->setAlignment(llvm::Align(64));
  return {&ir(), data};
}

void VectorBuilder::CallRuntime(const std::string& name, const std::vector<std::variant<Pointer, Index>>& arguments) {
  std::vector<llvm::Value*> values;
  std::vector<llvm::Type*> types;
  for (const auto& argument : arguments) {
    const Pointer* pointer = std::get_if<Pointer>(&argument);
    values.push_back(pointer != nullptr ? ToLlvm(*pointer) : ToLlvm(ir(), std::get<Index>(argument)));
    types.push_back(values.back()->getType());
  }
  llvm::Module& module = *ir().GetInsertBlock()->getModule();
  ir().CreateCall(module.getOrInsertFunction(name, llvm::FunctionType::get(ir().getVoidTy(), types, false)), values);
}

Vec VectorBuilder::Intrinsic(const std::string& name, DType dtype, int64_t lanes, const Vecs& arguments,
                             std::optional<int> immediate) {
  std::vector<llvm::Value*> values;
  for (const Vec& argument : arguments) values.push_back(argument.value);
  if (immediate)
    values.insert(values.end(), {ir().getInt16(UINT16_MAX), ir().getInt32(*immediate)});  // After an all-lanes mask.
  return {ir().CreateIntrinsic(TypeOf(dtype, lanes), llvm::Function::lookupIntrinsicID("llvm." + name), values), dtype,
          lanes};
}

Vec VectorBuilder::Constant(const Array& values) {
  if (values.dtype() == DType::kBool) {
    return Apply(Opcode::kLess, Splat(DType::kUInt8, 0, values.size()),
                 Constant(Array::FromInts(DType::kUInt8, values.shape(), values.Ints())));
  }
  llvm::Type* element = TypeOf(values.dtype(), 1)->getScalarType();
  return {llvm::ConstantDataVector::getRaw({values.data(), values.bytes().size()}, values.size(), element),
          values.dtype(), values.size()};
}

Vec VectorBuilder::Splat(DType dtype, double value, int64_t lanes) {
  return Shuffle(Constant(Array::Scalar(dtype, value)), IntList(lanes));
}

Vec VectorBuilder::SplatIndex(Index value, DType dtype, int64_t lanes) {
  llvm::Value* scalar = ir().CreateTrunc(ToLlvm(ir(), value), TypeOf(dtype, 1)->getScalarType());
  return {ir().CreateVectorSplat(static_cast<unsigned>(lanes), scalar), dtype, lanes};
}

Vec VectorBuilder::Shuffle(Vec a, Vec b, const IntList& picks) {
  HONE_CHECK(a.value->getType() == b.value->getType());
  HONE_CHECK(!picks.empty() && std::ranges::max(picks) < 2 * a.lanes);
  if (std::ssize(picks) == a.lanes && picks == Iota(a.lanes)) return a;
  return {ir().CreateShuffleVector(a.value, b.value, std::vector<int>(picks.begin(), picks.end())), a.dtype,
          std::ssize(picks)};
}

Vec VectorBuilder::Slice(Vec a, int64_t first, int64_t count) {
  IntList picks = Iota(count);
  for (int64_t& pick : picks) pick += first;
  return Shuffle(a, picks);
}

Vec VectorBuilder::Resize(Vec a, int64_t lanes) {
  IntList picks = Iota(lanes);
  for (int64_t& pick : picks) pick = std::min(pick, a.lanes);
  return Shuffle(a, Splat(a.dtype, 0, a.lanes), picks);
}

Vec VectorBuilder::Concat(Vecs parts) {
  const int64_t total = std::ssize(parts) * parts[0].lanes;
  while (parts.size() > 1) {
    Vecs pairs;
    for (size_t i = 0; i < parts.size(); i += 2)
      pairs.push_back(Shuffle(parts[i], parts[std::min(i + 1, parts.size() - 1)], Iota(2 * parts[i].lanes)));
    parts = pairs;
  }
  return Slice(parts[0], 0, total);
}

Vec VectorBuilder::Bitcast(Vec a, DType dtype) {
  const int64_t lanes = a.lanes * SizeOf(a.dtype) / SizeOf(dtype);
  return {ir().CreateBitCast(a.value, TypeOf(dtype, lanes)), dtype, lanes};
}

Index VectorBuilder::FirstLane(Vec a) {
  return {&ir(),
          ir().CreateIntCast(ir().CreateExtractElement(a.value, uint64_t{0}), ir().getInt64Ty(), IsSigned(a.dtype))};
}

Index VectorBuilder::BitsOfLanes(Vec truths) {
  HONE_CHECK(truths.dtype == DType::kBool && truths.lanes < 64);
  llvm::Value* bits = ir().CreateBitCast(truths.value, ir().getIntNTy(static_cast<unsigned>(truths.lanes)));
  return {&ir(), ir().CreateZExt(bits, ir().getInt64Ty())};
}

// It passes through an empty piece of assembly.
Vec VectorBuilder::InOrder(Vec a) {
  if (!is_x86()) return a;
  llvm::Type* type = a.value->getType();
  auto* nothing =
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=v,0", /*hasSideEffects=*/true);
  return {ir().CreateCall(nothing, {a.value}), a.dtype, a.lanes};
}

Vec VectorBuilder::Magnitude(Vec a) {
  HONE_CHECK(a.dtype == DType::kInt8);
  return {ir().CreateBinaryIntrinsic(llvm::Intrinsic::abs, a.value, ir().getFalse()), DType::kUInt8, a.lanes};
}

Vec VectorBuilder::AddSaturating(Vec a, Vec b) { return Intrinsic("uadd.sat", a.dtype, a.lanes, {a, b}); }

// LLVM makes one instruction of this.
Vec VectorBuilder::Average(Vec a, Vec b) {
  HONE_CHECK(a.dtype == DType::kUInt8);
  const Vec one = Splat(DType::kUInt16, 1, a.lanes);
  const Vec sum = Add(Add(Convert(a, one.dtype), Convert(b, one.dtype)), one);
  return Convert(Apply(Opcode::kShiftRight, sum, one), a.dtype);
}

Vec VectorBuilder::Convert(Vec a, DType dtype) {
  if (a.dtype == dtype) return a;
  if (a.dtype == DType::kFloat16 || dtype == DType::kFloat16) return ConvertFloat16(a);
  llvm::Type* type = TypeOf(dtype, a.lanes);
  if (IsReal(a.dtype))
    return {IsReal(dtype) ? ir().CreateFPCast(a.value, type) : ir().CreateFPToSI(a.value, type), dtype, a.lanes};
  if (!IsReal(dtype)) return {ir().CreateIntCast(a.value, type, IsSigned(a.dtype)), dtype, a.lanes};
  return {ir().CreateSIToFP((SizeOf(a.dtype) < 4 ? Convert(a, DType::kInt32) : a).value, type), dtype, a.lanes};
}

// From float32 or to it.
Vec VectorBuilder::ConvertFloat16(Vec a) {
  const bool widens = a.dtype == DType::kFloat16;
  if (is_baseline_x86())
    return Evaluate(UnaryFormula(a.dtype, widens ? WidenFloat16ByBits : NarrowToFloat16ByBits), {a});
  llvm::Type* halves = llvm::FixedVectorType::get(ir().getHalfTy(), static_cast<unsigned>(a.lanes));
  const DType dtype = widens ? DType::kFloat32 : DType::kFloat16;
  llvm::Value* result = widens ? ir().CreateFPExt(ir().CreateBitCast(a.value, halves), TypeOf(dtype, a.lanes))
                               : ir().CreateBitCast(ir().CreateFPTrunc(a.value, halves), TypeOf(dtype, a.lanes));
  return {result, dtype, a.lanes};
}

// The processor would trap on a divisor of 0, and on the lowest integer divided by -1.
Vec VectorBuilder::Divide(Vec a, Vec b) {
  const auto number = [&](double value) { return Splat(a.dtype, value, a.lanes); };
  const Vec is_zero = Apply(Opcode::kEqual, b, number(0));
  const Vec is_minus_one = Apply(Opcode::kEqual, b, number(-1));
  const Vec safe = Select(Max(is_zero, is_minus_one), number(1), b);
  const Vec quotient = {IsSigned(a.dtype) ? ir().CreateSDiv(a.value, safe.value) : ir().CreateUDiv(a.value, safe.value),
                        a.dtype, a.lanes};
  return Select(is_zero, number(0), Select(is_minus_one, Sub(number(0), a), quotient));
}

Vec VectorBuilder::Apply(Opcode op, Vec a, Vec b) {
  HONE_CHECK(a.value->getType() == b.value->getType());
  const bool real = IsReal(a.dtype);
  const bool has_sign = IsSigned(a.dtype);
  const auto binary = [&](llvm::Instruction::BinaryOps code) {
    return Vec{ir().CreateBinOp(code, a.value, b.value), a.dtype, a.lanes};
  };
  const auto compare = [&](llvm::CmpInst::Predicate predicate) {
    return Vec{ir().CreateCmp(predicate, a.value, b.value), DType::kBool, a.lanes};
  };
  using enum llvm::Instruction::BinaryOps;
  using enum llvm::CmpInst::Predicate;
  switch (op) {
    case Opcode::kAdd: return binary(real ? FAdd : llvm::Instruction::Add);
    case Opcode::kSub: return binary(real ? FSub : llvm::Instruction::Sub);
    case Opcode::kMul: return binary(real ? FMul : llvm::Instruction::Mul);
    case Opcode::kDiv: return real ? binary(FDiv) : Divide(a, b);
    case Opcode::kMin: return a.dtype == DType::kBool ? binary(And) : Select(Apply(Opcode::kLess, a, b), a, b);
    case Opcode::kMax:
      return a.dtype == DType::kBool ? binary(Or)
                                     : Select(compare(real       ? FCMP_OGT
                                                      : has_sign ? ICMP_SGT
                                                                 : ICMP_UGT),
                                              a, b);
    case Opcode::kBitAnd: return binary(And);
    case Opcode::kShiftRight: return binary(has_sign ? AShr : LShr);
    case Opcode::kLess: return compare(real ? FCMP_OLT : has_sign ? ICMP_SLT : ICMP_ULT);
    default: return compare(real ? FCMP_OEQ : ICMP_EQ);
  }
}

Vec VectorBuilder::LookUpEachLane(Pointer table, Vec x) {
  Vec result = x;
  for (int64_t lane = 0; lane < x.lanes; ++lane) {
    const Index entry(&ir(), ir().CreateZExt(ir().CreateExtractElement(x.value, lane), ir().getInt64Ty()));
    result.value =
        ir().CreateInsertElement(result.value, ir().CreateLoad(ir().getInt8Ty(), ToLlvm(table + entry)), lane);
  }
  return result;
}

Vec VectorBuilder::FusedMultiplyAdd(Vec a, Vec b, Vec c) {
  HONE_CHECK(target_.isa->has_fused_multiply_add());
  return Intrinsic("fma", a.dtype, a.lanes, {a, b, c});
}

Vec VectorBuilder::Sqrt(Vec a) { return Intrinsic("sqrt", a.dtype, a.lanes, {a}); }

Vec VectorBuilder::Round(Vec a) {
  if (is_baseline_x86()) return Evaluate(UnaryFormula(a.dtype, RoundByAdding), {a});
  return Intrinsic("roundeven", a.dtype, a.lanes, {a});
}

Vec VectorBuilder::Select(Vec condition, Vec a, Vec b) {
  return {ir().CreateSelect(condition.value, a.value, b.value), a.dtype, a.lanes};
}

Vec VectorBuilder::Fold(Opcode op, Vec a) {
  HONE_CHECK(std::has_single_bit(static_cast<uint64_t>(a.lanes)));
  while (a.lanes > 1) a = Apply(op, Slice(a, a.lanes / 2, a.lanes / 2), Slice(a, 0, a.lanes / 2));
  return a;
}

Vec VectorBuilder::Perform(const Operation& operation, const Vecs& earlier, const Vecs& inputs) {
  const auto arg = [&](int k) { return earlier[operation.args[k]]; };
  switch (operation.op) {
    case Opcode::kInput: return inputs[operation.immediate];
    case Opcode::kConstant: {
      const Vec bits = Constant(Array::FromInts(BitsOf(operation.dtype), {}, {operation.immediate}));
      return Shuffle(bits.dtype == operation.dtype ? bits : Bitcast(bits, operation.dtype), IntList(inputs[0].lanes));
    }
    case Opcode::kConvert: return Convert(arg(0), operation.dtype);
    case Opcode::kRoundToInt: return RoundToInt(arg(0));
    case Opcode::kBitcast: return Bitcast(arg(0), operation.dtype);
    case Opcode::kSqrt: return Sqrt(arg(0));
    case Opcode::kRound: return Round(arg(0));
    case Opcode::kSelect: return Select(arg(0), arg(1), arg(2));
    default: return Apply(operation.op, arg(0), arg(1));
  }
}

Vecs VectorBuilder::EvaluateTogether(const Formula& formula, const std::vector<Vecs>& inputs) {
  std::vector<Vecs> values(inputs.size());
  for (const Operation& operation : formula) {
    for (size_t i = 0; i < inputs.size(); ++i) values[i].push_back(Perform(operation, values[i], inputs[i]));
  }
  Vecs results;
  for (const Vecs& own : values) results.push_back(own.back());
  return results;
}

int64_t VectorBuilder::VectorsTogether(const Formula& formula, bool has_all_registers) const {
  constexpr int64_t kShortest = 16;  // The core overlaps shorter ones by itself.
  constexpr int64_t kMostOperations = 400;
  constexpr int64_t kRegistersForEach = 8;
  constexpr int64_t kMostVectors = 4;
  if (std::ssize(formula) < kShortest) return 1;
  const int64_t most = has_all_registers ? kMostVectors : isa().registers / kRegistersForEach;
  return std::clamp<int64_t>(kMostOperations / std::ssize(formula), 1, most);
}

Vec VectorBuilder::ToOperand(Vec a, DType operand) {
  if (a.dtype == operand || !IsByte(operand)) return Convert(a, operand);
  return {ir().CreateXor(a.value, Splat(DType::kUInt8, 128, a.lanes).value), operand, a.lanes};
}

}  // namespace hone
