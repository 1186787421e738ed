// The keys and values of a long text come from memory. So while a chunk's keys are multiplied its values are
// prefetched, and while those are summed the next chunk's keys.
#include "src/kernels/families/products/kernel/few_rows_emitter.h"

#include "src/kernels/codegen/copies.h"
#include "src/model/graph/float_bits.h"
#include "src/model/graph/functions.h"

namespace hone::products {
namespace {

constexpr DType kReal = DType::kFloat32;
// A chunk's largest score is at least this, so that one whose keys are all hidden has powers of 0 and no NaN.
constexpr double kLeastLargest = std::numeric_limits<float>::lowest();

}  // namespace

FewRowsEmitter::FewRowsEmitter(VectorBuilder& v, const op::Products& attention, const FewRows& layout,
                               const KernelArguments& arguments, Index group, Pointer scratch, Pointer results)
    : v_(v),
      op_(attention),
      layout_(layout),
      matrices_(v, attention, arguments, group * attention.group),
      scratch_(scratch),
      results_(results),
      lanes_(v.lanes()),
      depth_(attention.products[0].depth.known_value()) {}

Pointer FewRowsEmitter::Result(Index row, Index head, Index chunk) const {
  return results_ + ((row * op_.group + head) * v_.At(layout_.chunks) + chunk) * layout_.result_bytes;
}

Pointer FewRowsEmitter::Key(Index key) const {
  return matrices_.Start(kFirstRight) + key * v_.At(op_.products[0].right.strides.back() * 4);
}

Pointer FewRowsEmitter::Value(Index key) const {
  return matrices_.Start(kSecondRight) + key * v_.At(op_.products[1].right.strides[op_.batch.size()] * 4);
}

Vec FewRowsEmitter::PowerOf(Vec difference) { return v_.Evaluate(UnaryFormula(kReal, ExpUpToOne), {difference}); }

// The inputs of one of the softmax's formulas, for so many keys from this one on.
Vecs FewRowsEmitter::WithExtras(Vec first, Index row, Index head, Index key, Index count) {
  Vecs inputs = {first};
  for (size_t i = 0; i < op_.extras.size(); ++i) {
    const op::Products::Operand& extra = op_.extras[i];
    inputs.push_back(extra.strides.back() == 0
                         ? v_.LoadRepeated(matrices_.At(kFirstExtra + i, row, 0, head), extra.dtype, 1, lanes_)
                         : v_.LoadSome(matrices_.At(kFirstExtra + i, row, key, head), extra.dtype, count, lanes_));
  }
  return inputs;
}

// Lane i of the result is the sum of the lanes of vector i. Each round adds neighbours, and halves the vectors:
//
//   a0 a1 a2 a3   b0 b1 b2 b3   c0 c1 c2 c3   d0 d1 d2 d3
//   a01 a23 b01 b23             c01 c23 d01 d23
//   a0123 b0123 c0123 d0123
Vec FewRowsEmitter::SumEach(Vecs vectors) {
  HONE_CHECK(std::ssize(vectors) == lanes_);
  IntList even;
  IntList odd;
  for (int64_t lane = 0; lane < lanes_; ++lane) {
    even.push_back(2 * lane);
    odd.push_back(2 * lane + 1);
  }
  while (vectors.size() > 1) {
    for (size_t i = 0; i < vectors.size() / 2; ++i) {
      const Vec a = vectors[2 * i];
      const Vec b = vectors[2 * i + 1];
      vectors[i] = v_.Add(v_.Shuffle(a, b, even), v_.Shuffle(a, b, odd));
    }
    vectors.resize(vectors.size() / 2);
  }
  return vectors.front();
}

// One vector of scores for each head. `first` counts within the piece. Lanes from `count` on repeat the last key, and
// then get a score that gives them no weight.
void FewRowsEmitter::ScoreKeys(const Piece& piece, Index first, Index count) {
  const Index first_key = piece.first_key + first;
  std::vector<Pointer> keys;
  for (int64_t i = 0; i < lanes_; ++i) keys.push_back(Key(first_key + Min(i, count - 1)));
  for (int64_t head = 0; head < piece.heads; ++head) {
    const Index in_group = piece.first_head + head;
    for (int64_t i = head * lanes_ / piece.heads; i < (head + 1) * lanes_ / piece.heads && count.known(); ++i) {
      for (int64_t line = 0; line < 4 * layout_.columns; line += kAlignment)
        v_.Prefetch(Value(first_key + i) + line, /*level=*/2);
    }
    Vecs sums(lanes_, Number(0));
    for (int64_t start = 0; start < depth_; start += lanes_) {
      const int64_t terms = std::min(lanes_, depth_ - start);
      const Vec query = v_.LoadFirst(matrices_.At(kLeft, piece.row, start, in_group), kReal, terms, lanes_);
      for (int64_t i = 0; i < lanes_; ++i)
        sums[i] = MultiplyAdd(sums[i], query, v_.LoadFirst(keys[i] + start * 4, kReal, terms, lanes_));
    }
    const Vec scores =
        v_.Evaluate(layout_.softmax.score, WithExtras(SumEach(sums), piece.row, in_group, first_key, count));
    v_.Store(Scores(head, first), v_.KeepFirst(scores, count, Number(-kInfinity)));
  }
}

// The powers take the places of the scores.
void FewRowsEmitter::TakePowers(const Piece& piece) {
  const auto for_each_vector = [&](double start, const std::function<Vec(int64_t, Pointer, Vec)>& add) {
    return v_.ForCarrying(0, CeilDiv(piece.keys, lanes_), Vecs(piece.heads, Number(start)), [&](Index i, Vecs so_far) {
      for (int64_t head = 0; head < piece.heads; ++head)
        so_far[head] = add(head, Scores(head, i * lanes_), so_far[head]);
      return so_far;
    });
  };
  Vecs largest = for_each_vector(kLeastLargest, [&](int64_t, Pointer scores, Vec so_far) {
    return v_.Max(v_.Load(scores, kReal, lanes_), so_far);
  });
  for (Vec& each : largest) each = v_.Shuffle(v_.Fold(Opcode::kMax, each), IntList(lanes_));
  const Vecs totals = for_each_vector(0, [&](int64_t head, Pointer scores, Vec so_far) {
    const Vec powers = PowerOf(v_.Sub(v_.Load(scores, kReal, lanes_), largest[head]));
    v_.Store(scores, powers);
    return v_.Add(so_far, powers);
  });
  for (int64_t head = 0; head < piece.heads; ++head) {
    const Pointer scalars = Result(piece.row, piece.first_head + head, piece.chunk) + layout_.sums_bytes;
    v_.Store(scalars, v_.Resize(largest[head], 1));
    v_.Store(scalars + 4, v_.Fold(Opcode::kAdd, totals[head]));
    if (op_.gives_weights)
      EmitCopy(v_, Scores(head, 0), kReal, piece.keys,
               matrices_.WeightAt(piece.row, piece.first_key, piece.first_head + head), kReal);
  }
}

void FewRowsEmitter::SumValues(const Piece& piece, Index first_column, int64_t columns) {
  const int64_t vectors = CeilDiv(columns, lanes_);
  const Index last_key = v_.At(op_.products[0].columns) - 1;
  const Vecs sums = v_.ForCarrying(0, piece.keys, Vecs(piece.heads * vectors, Number(0)), [&](Index i, Vecs so_far) {
    const Index key = piece.first_key + i;
    const Pointer later_key = Key(Min(key + FewRows::kChunkKeys, last_key)) + first_column * 4;
    for (int64_t line = 0; line < 4 * std::min(columns, depth_); line += kAlignment)
      v_.Prefetch(later_key + line, /*level=*/2);
    Vecs values;
    for (int64_t start = 0; start < columns; start += lanes_)
      values.push_back(
          v_.LoadFirst(Value(key) + (first_column + start) * 4, kReal, std::min(lanes_, columns - start), lanes_));
    for (int64_t head = 0; head < piece.heads; ++head) {
      const Vec power = Repeated(Scores(head, i));
      for (int64_t vector = 0; vector < vectors; ++vector)
        so_far[head * vectors + vector] = MultiplyAdd(so_far[head * vectors + vector], power, values[vector]);
    }
    return so_far;
  });
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const Pointer result = Result(piece.row, piece.first_head + i / vectors, piece.chunk);
    v_.Store(result + (first_column + i % vectors * lanes_) * 4, sums[i]);
  }
}

void FewRowsEmitter::EmitChunk(Index chunk) {
  v_.For(v_.At(op_.rows), [&](Index row) {
    v_.ForTiles(op_.group, kHeadsTogether, [&](Index first_head, int64_t heads) {
      KeySpan seen = matrices_.SpanOf(row, first_head);
      for (int64_t head = 1; head < heads; ++head) {
        const KeySpan own = matrices_.SpanOf(row, first_head + head);
        seen = {Min(seen.first, own.first), Max(seen.end, own.end)};
      }
      const Index first_key = Max(chunk * FewRows::kChunkKeys, seen.first);
      const Index keys = Max(Min((chunk + 1) * FewRows::kChunkKeys, seen.end) - first_key, 0);
      const Piece piece = {row, chunk, first_head, heads, first_key, keys};

      v_.For(keys / lanes_, [&](Index i) { ScoreKeys(piece, i * lanes_, lanes_); });
      const Index rest = keys % lanes_;
      v_.If(Less(0, rest), [&] { ScoreKeys(piece, keys - rest, rest); });
      TakePowers(piece);
      // Each vector takes a register for each head, and one for the values.
      const int64_t vectors = PowerOfTwoUpTo((v_.isa().registers - 1) / (heads + 1));
      v_.ForTiles(layout_.columns, vectors * lanes_,
                  [&](Index first, int64_t columns) { SumValues(piece, first, columns); });
    });
  });
}

Vec FewRowsEmitter::FactorOf(Index row, Index head, Index chunk, Vec largest) {
  return PowerOf(v_.Sub(Repeated(Result(row, head, chunk) + layout_.sums_bytes), largest));
}

// A row that the file drops is 0, even if its sums are NaN.
Vec FewRowsEmitter::TimesShare(Vec x, Vec share) {
  return v_.Select(v_.Apply(Opcode::kEqual, share, Number(0)), Number(0), v_.Mul(x, share));
}

// Each chunk has left its own powers in their places.
void FewRowsEmitter::FinishWeights(Index row, Index head, Vec largest, Vec share) {
  v_.For(v_.At(layout_.chunks), [&](Index chunk) {
    const Vec factor = FactorOf(row, head, chunk, largest);
    const Index first = chunk * FewRows::kChunkKeys;
    v_.ForTiles(Min(v_.At(op_.products[0].columns) - first, FewRows::kChunkKeys), lanes_, [&](Index i, int64_t count) {
      const Pointer weights = matrices_.WeightAt(row, first + i, head);
      v_.Store(weights,
               v_.Resize(TimesShare(v_.Mul(v_.LoadFirst(weights, kReal, count, lanes_), factor), share), count));
    });
  });
}

void FewRowsEmitter::CombineHead(Index row, Index head) {
  constexpr int64_t kMostVectors = 8;
  const auto over_chunks = [&](const Vecs& start, const std::function<Vecs(Index, Vecs)>& add) {
    return v_.ForCarrying(0, v_.At(layout_.chunks), start, add);
  };
  const auto scalars = [&](Index chunk) { return Result(row, head, chunk) + layout_.sums_bytes; };
  const Vec largest = over_chunks({Number(kLeastLargest)}, [&](Index chunk, Vecs so_far) {
    return Vecs{v_.Max(Repeated(scalars(chunk)), so_far[0])};
  })[0];
  Vec total = over_chunks({Number(0)}, [&](Index chunk, Vecs so_far) {
    return Vecs{MultiplyAdd(so_far[0], FactorOf(row, head, chunk, largest), Repeated(scalars(chunk) + 4))};
  })[0];
  // A total of 0 means that every score is minus infinity, of which a softmax makes NaN.
  total = v_.Select(v_.Apply(Opcode::kEqual, total, Number(0)), Number(kNan), total);
  const Vec share = v_.Evaluate(layout_.softmax.share, WithExtras(total, row, head, /*key=*/0, /*count=*/1));

  v_.ForTiles(layout_.columns, kMostVectors * lanes_, [&](Index first_column, int64_t columns) {
    const Vecs sums = over_chunks(Vecs(CeilDiv(columns, lanes_), Number(0)), [&](Index chunk, Vecs so_far) {
      const Vec factor = FactorOf(row, head, chunk, largest);
      for (int64_t i = 0; i < std::ssize(so_far); ++i) {
        const Vec part = v_.Load(Result(row, head, chunk) + (first_column + i * lanes_) * 4, kReal, lanes_);
        so_far[i] = MultiplyAdd(so_far[i], factor, part);
      }
      return so_far;
    });
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      v_.Store(matrices_.At(kOutput, row, first_column + i * lanes_, head),
               v_.Resize(v_.Evaluate(op_.tail, {TimesShare(sums[i], share)}), std::min(lanes_, columns - i * lanes_)));
    }
  });
  if (op_.gives_weights) FinishWeights(row, head, largest, share);
}

void FewRowsEmitter::EmitCombining() {
  v_.For(v_.At(op_.rows), [&](Index row) { v_.For(op_.group, [&](Index head) { CombineHead(row, head); }); });
}

}  // namespace hone::products
