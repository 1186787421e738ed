// The few operations that each ISA spells in its own way.
#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/vector_builder.h"

namespace hone {
namespace {

// Wide x86 shuffles and packs work on each 128-bit block alone.
constexpr int64_t kBlockBytes = 16;

int64_t BytesOf(Vec a) { return a.lanes * SizeOf(a.dtype); }

// The name of an x86 intrinsic that has one form for each vector width.
std::string X86Name(const std::string& operation, Vec operand) {
  if (BytesOf(operand) == 64) return "x86.avx512." + operation + ".512";
  if (BytesOf(operand) == 32) return "x86.avx2." + operation;
  if (operation == "pshuf.b") return "x86.ssse3.pshuf.b.128";
  return "x86.sse2." + operation + (operation.starts_with("pack") ? ".128" : "");
}

// The byte shuffle that transposes a matrix of 4-byte cells with this many rows.
IntList TransposePicks(int64_t bytes, int64_t rows) {
  const int64_t columns = bytes / 4 / rows;
  IntList picks;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t byte = 0; byte < 4; ++byte) picks.push_back((row * columns + column) * 4 + byte);
    }
  }
  return picks;
}

}  // namespace

Vec VectorBuilder::MultiplyAccumulate(const Multiply& multiply, Vec sums, Vec activations, Vec weights) {
  const int64_t lanes = sums.lanes;
  HONE_CHECK(activations.dtype == multiply.operand);
  HONE_CHECK(activations.lanes == lanes * multiply.depth && weights.lanes == activations.lanes);
  const auto vnni = [&](const char* name) {
    return Intrinsic(absl::StrCat("x86.avx512.", name, ".", 32 * lanes), DType::kInt32, lanes,
                     {sums, Bitcast(activations, DType::kInt32), Bitcast(weights, DType::kInt32)});
  };
  switch (multiply.kind) {
    case Multiply::kFloat: return Intrinsic("fmuladd", sums.dtype, lanes, {activations, weights, sums});
    case Multiply::kPmaddwd: return Add(sums, WordProducts(activations, weights));
    case Multiply::kPmaddubsw:
    case Multiply::kSmull: return AddPairs(sums, ShortProducts(activations, weights));
    case Multiply::kVpdpwssd: return vnni("vpdpwssd");
    case Multiply::kVpdpbusd: return vnni("vpdpbusd");
    case Multiply::kTdpbusd: break;  // See tiles.h.
    case Multiply::kSmlal: return Add(sums, Mul(Convert(weights, DType::kInt32), Convert(activations, DType::kInt32)));
    case Multiply::kSdot: return Intrinsic("aarch64.neon.sdot", DType::kInt32, lanes, {sums, weights, activations});
    case Multiply::kSmmla: return Intrinsic("aarch64.neon.smmla", DType::kInt32, lanes, {sums, activations, weights});
  }
  FailCheck("the multiply works on vectors", __FILE_NAME__, __LINE__);
}

// Where the addition is an instruction of its own, two multiplies and then their two additions run 3% faster on Zen 3
// than the same in turns. That is for the last two, since the second product can then take the activations' register.
void VectorBuilder::MultiplyRow(const Multiply& multiply, std::span<Vec> sums, Vec activations, const Vecs& weights) {
  HONE_CHECK(sums.size() == weights.size());
  const bool is_short = sums[0].dtype == DType::kInt16;
  if (!is_short && (multiply.kind != Multiply::kPmaddwd || is_baseline_x86())) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = MultiplyAccumulate(multiply, sums[i], activations, weights[i]);
    return;
  }
  for (size_t first = 0; first < sums.size();) {
    Vecs products;
    for (size_t i = first; i < (first + 2 == sums.size() ? sums.size() : first + 1); ++i)
      products.push_back(
          InOrder(is_short ? ShortProducts(activations, weights[i]) : WordProducts(activations, weights[i])));
    for (const Vec& product : products) {
      sums[first] = InOrder(Add(sums[first], product));
      ++first;
    }
  }
}

Vec VectorBuilder::ShortProducts(Vec activations, Vec weights) {
  if (!is_x86()) return Mul(Convert(activations, DType::kInt16), Convert(weights, DType::kInt16));
  HONE_CHECK(activations.lanes >= 32);
  return Intrinsic(X86Name(activations.lanes == 64 ? "pmaddubs.w" : "pmadd.ub.sw", activations), DType::kInt16,
                   activations.lanes / 2, {activations, weights});
}

Vec VectorBuilder::WordProducts(Vec activations, Vec weights) {
  HONE_CHECK(is_x86());
  return Intrinsic(X86Name(activations.lanes == 32 ? "pmaddw.d" : "pmadd.wd", activations), DType::kInt32,
                   activations.lanes / 2, {activations, weights});
}

Vec VectorBuilder::AddPairs(Vec sums, Vec words) {
  if (is_x86()) return MultiplyAccumulate(kPmaddwd, sums, words, Splat(DType::kInt16, 1, words.lanes));
  return Add(sums, Intrinsic("aarch64.neon.saddlp", DType::kInt32, sums.lanes, {words}));
}

std::array<Vec, 2> VectorBuilder::ExchangeHalves(Vec a, Vec b) {
  HONE_CHECK(a.lanes == 4);
  return {Shuffle(a, b, {0, 1, 4, 5}), Shuffle(a, b, {2, 3, 6, 7})};
}

Vec VectorBuilder::RoundToInt(Vec a) {
  constexpr int kCurrentRounding = 4;
  if (a.lanes > lanes() || (a.lanes != 4 && a.lanes != 8 && a.lanes != 16)) {
    const Vec whole = Resize(a, RoundUp(a.lanes, lanes()));
    Vecs parts;
    for (int64_t first = 0; first < whole.lanes; first += lanes())
      parts.push_back(RoundToInt(Slice(whole, first, lanes())));
    return Resize(Concat(parts), a.lanes);
  }
  if (!is_x86()) return Intrinsic("aarch64.neon.fcvtns", DType::kInt32, a.lanes, {a});
  if (a.lanes < 16)
    return Intrinsic(a.lanes == 8 ? "x86.avx.cvt.ps2dq.256" : "x86.sse2.cvtps2dq", DType::kInt32, a.lanes, {a});
  return Intrinsic("x86.avx512.mask.cvtps2dq.512", DType::kInt32, 16, {a, Splat(DType::kInt32, 0, 16)},
                   kCurrentRounding);
}

// Saturates two vectors to elements of half the size. Each block of the result comes from that block of both.
Vec VectorBuilder::Pack(Vec a, Vec b, DType dtype) {
  if (is_x86()) {
    return Intrinsic(X86Name(dtype == DType::kInt16 ? "packssdw"
                             : IsSigned(dtype)      ? "packsswb"
                                                    : "packuswb",
                             a),
                     dtype, 2 * a.lanes, {a, b});
  }
  const char* narrow = IsSigned(dtype) ? "aarch64.neon.sqxtn" : "aarch64.neon.sqxtun";
  return Concat({Intrinsic(narrow, dtype, a.lanes, {a}), Intrinsic(narrow, dtype, b.lanes, {b})});
}

// LLVM would take the shift by a scalar, which on Intel's AVX-512 cores is two micro-operations instead of one.
Vec VectorBuilder::ShiftRight(Vec a, Vec count) {
  if (BytesOf(a) < 64) return Apply(Opcode::kShiftRight, a, count);
  return Intrinsic(X86Name("psrav.d", a), DType::kInt32, a.lanes, {a, count});
}

Vec VectorBuilder::PackWords(Vec a, Vec b) {
  HONE_CHECK(MultipliesWordPairs());
  return Pack(a, b, DType::kInt16);
}

Vec VectorBuilder::WidenInPackedOrder(Vec a, Vec b) {
  HONE_CHECK(MultipliesWordPairs());
  return Convert(Shuffle(a, b, TransposePicks(2 * a.lanes, /*rows=*/2)), DType::kInt16);
}

Vec VectorBuilder::Narrow(Vecs values, const Narrowing& narrowing) {
  HONE_CHECK(!values.empty() && values.size() <= 4);
  const int64_t bytes = BytesOf(values[0]);
  Vecs words;
  for (size_t i = 0; i < values.size(); i += 2) {
    Vec pair = Pack(values[i], values[std::min(i + 1, values.size() - 1)], DType::kInt16);
    if (narrowing.zero_point) {
      pair = Intrinsic("sadd.sat", pair.dtype, pair.lanes,
                       {pair, LoadRepeated(*narrowing.zero_point, pair.dtype, 2, pair.lanes)});
    }
    words.push_back(pair);
  }
  Vec packed = Pack(words.front(), words.back(), narrowing.dtype);
  if (narrowing.bounds) {
    packed = Max(packed, LoadRepeated(*narrowing.bounds, packed.dtype, 4, bytes));
    packed = Min(packed, LoadRepeated(*narrowing.bounds + 4, packed.dtype, 4, bytes));
  }
  return Shuffle(packed, TransposePicks(bytes, bytes / kBlockBytes));
}

Vec VectorBuilder::EvaluateToBytes(const RoundedFormula& formula, const std::vector<Vecs>& inputs, int64_t together) {
  const OutputRange& range = formula.range;
  // On x86-64 a NaN converts to the lowest int32, as does any value below that, and narrowing saturates.
  const bool needs_lower_bound = !is_x86() || range.min > Lowest(range.dtype);
  Vecs rounded;
  for (auto first = inputs.begin(); first != inputs.end();) {
    const auto end = first + std::min<int64_t>(together, inputs.end() - first);
    for (Vec value : EvaluateTogether(formula.value, {std::exchange(first, end), end})) {
      const auto bound = [&](int64_t stored) {
        return Splat(value.dtype, static_cast<double>(stored - range.zero_point), value.lanes);
      };
      if (needs_lower_bound) value = Max(value, bound(range.min));
      rounded.push_back(RoundToInt(Min(bound(range.max), value)));
    }
  }
  Narrowing narrowing = {.dtype = range.dtype};
  if (range.zero_point != 0)
    narrowing.zero_point = Data(Array::FromInts(DType::kInt16, {2}, {range.zero_point, range.zero_point}).bytes());
  return Narrow(rounded, narrowing);
}

Vec VectorBuilder::ZipWithinBlocks(Vec a, Vec b, int64_t unit, int64_t half) {
  HONE_CHECK(IsByte(a.dtype) && a.lanes % kBlockBytes == 0);
  IntList picks;
  for (int64_t block = 0; block < a.lanes; block += kBlockBytes) {
    const int64_t first = block + half * kBlockBytes / 2;
    for (int64_t start = first; start < first + kBlockBytes / 2; start += unit) {
      for (const int64_t source : {int64_t{0}, a.lanes}) {
        for (int64_t byte = 0; byte < unit; ++byte) picks.push_back(source + start + byte);
      }
    }
  }
  return Shuffle(a, b, picks);
}

Vecs VectorBuilder::Interleave(Vecs rows) {
  const int64_t count = rows[0].lanes;
  if (rows.size() == 1) return rows;
  if (rows.size() == 2) {
    IntList picks;
    for (int64_t i = 0; i < 2 * count; ++i) picks.push_back(i % 2 * count + i / 2);
    const Vec zipped = Shuffle(rows[0], rows[1], picks);
    return {Slice(zipped, 0, count), Slice(zipped, count, count)};
  }
  // One shuffle across blocks for each row puts its cells where two rounds of zips within blocks need them.
  for (Vec& row : rows) row = Shuffle(row, TransposePicks(count, 4));
  Vecs result;
  for (int64_t half = 0; half < 2; ++half) {
    const Vec upper = ZipWithinBlocks(rows[0], rows[1], 1, half);
    const Vec lower = ZipWithinBlocks(rows[2], rows[3], 1, half);
    for (int64_t quarter = 0; quarter < 2; ++quarter) result.push_back(ZipWithinBlocks(upper, lower, 2, quarter));
  }
  return result;
}

Vec VectorBuilder::LookUp(Pointer table, Vec x) {
  constexpr DType kByte = DType::kUInt8;
  if (!LookUpBeatsScalarLoads()) return LookUpEachLane(table, x);
  if (x.dtype != kByte) return Bitcast(LookUp(table, Bitcast(x, kByte)), x.dtype);
  if (target_.has(runtime::kAvx512Vbmi) && x.lanes < 64) return Resize(LookUp(table, Resize(x, 64)), x.lanes);
  const auto part = [&](int64_t first, int64_t count) { return Load(table + first, kByte, count); };
  const auto number = [&](int64_t value) { return Splat(kByte, static_cast<double>(value), x.lanes); };
  if (target_.has(runtime::kAvx512Vbmi)) {
    const auto half = [&](int64_t first) {
      return Intrinsic("x86.avx512.vpermi2var.qi.512", kByte, 64, {part(first, 64), x, part(first + 64, 64)});
    };
    return Select(Apply(Opcode::kLess, x, number(128)), half(0), half(128));
  }

  // Each piece of the table answers for its own indices, and gives 0 for the others.
  const int64_t piece = is_x86() ? kBlockBytes : 4 * kBlockBytes;
  Vec result = number(0);
  for (int64_t first = 0; first <= UINT8_MAX; first += piece) {
    const Vec index = Sub(x, number(first));
    if (is_x86()) {  // pshufb gives 0 where the top bit of the index is set.
      const Vec repeated = Concat(Vecs(x.lanes / kBlockBytes, part(first, kBlockBytes)));
      result = Add(result, Intrinsic(X86Name("pshuf.b", x), kByte, x.lanes,
                                     {repeated, Intrinsic("uadd.sat", kByte, x.lanes, {index, number(0x70)})}));
    } else {
      result =
          Add(result,
              Intrinsic("aarch64.neon.tbl4", kByte, x.lanes,
                        {part(first, 16), part(first + 16, 16), part(first + 32, 16), part(first + 48, 16), index}));
    }
  }
  return result;
}

}  // namespace hone
