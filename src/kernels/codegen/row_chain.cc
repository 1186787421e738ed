#include "src/kernels/codegen/row_chain.h"

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/reduction.h"

namespace hone {

RowChain::RowChain(op::Rows rows, const std::vector<TensorType>& inputs, const Size& length)
    : rows_(std::move(rows)), inputs_(static_cast<int>(inputs.size())), length_(length) {
  HONE_CHECK(length_ != 1);
  const std::vector<TensorType> types = TypesOfValues(rows_, inputs).value();
  for (const TensorType& type : types) values_.push_back({type.dtype, type.rank() > 0 && type.shape.back() != 1});
  for (size_t number = 0; number < rows_.steps.size(); ++number) {
    const op::Rows::Step& step = rows_.steps[number];
    int pass = 0;
    for (const int input : step.inputs) pass = std::max(pass, values_[input].pass);
    for (const int input : step.inputs) values_[input].last_pass = std::max(values_[input].last_pass, pass);
    values_[inputs_ + number].pass = step.reduce ? pass + 1 : pass;
  }
  AssignBuffers();
}

Size RowChain::BufferRowBytes(const Value& value) const {
  return RoundedUp(RoundedUp(RoomForRow(length_), kLanes) * SizeOf(value.dtype), kAlignment);
}

// A pass loads a vector of everything before it stores any, so a value can take the place of one that it last reads.
void RowChain::AssignBuffers() {
  std::vector<std::pair<Size, const Value*>> owners;  // Of the buffer at each offset.
  for (Value& value : std::span(values_).subspan(inputs_)) {
    if (!value.along_row || value.last_pass <= value.pass) continue;
    const auto free = std::ranges::find_if(owners, [&](const auto& entry) {
      return entry.second->last_pass <= value.pass && SizeOf(entry.second->dtype) == SizeOf(value.dtype);
    });
    const bool is_new = free == owners.end();
    auto& [offset, owner] = is_new ? owners.emplace_back(scratch_bytes_, nullptr) : *free;
    if (is_new) scratch_bytes_ += kMostRows * BufferRowBytes(value);
    value.buffer = offset;
    owner = &value;
  }
}

// Each Vecs in here has one vector for each row.
class RowChain::Emitter {
 public:
  Emitter(const RowChain& chain, VectorBuilder& v, Pointer scratch, int64_t rows, Index length, const Memory& memory)
      : chain_(chain),
        values_(chain.values_),
        v_(v),
        scratch_(scratch),
        rows_(rows),
        length_(length),
        memory_(memory) {}

  void Emit() {
    for (int input = 0; input < chain_.inputs_; ++input) {
      if (!values_[input].along_row)
        of_row_[input] = EachRow([&](int64_t row) { return memory_.load(input, row, 0, 1, 1); });
    }
    const int last_pass = std::ranges::max(values_, {}, &Value::pass).pass;
    for (int pass = 0; pass <= last_pass; ++pass) {
      for (const int value : Steps(pass, /*along_row=*/false, /*reducing=*/false))
        of_row_[value] = Evaluate(value, [&](int input) { return of_row_.at(input); });
      EmitPass(pass);
    }
    StoreOutputs(of_row_, /*start=*/0, /*count=*/1);
  }

 private:
  const op::Rows::Step& StepOf(int value) const { return chain_.rows_.steps[value - chain_.inputs_]; }
  Reduction ReductionOf(int value) const { return Reduction(StepOf(value).reduce.value_or(op::Reduce::kSum)); }
  Vec Identity(int value) { return ReductionOf(value).Identity(v_, values_[value].dtype, kLanes); }

  std::vector<int> Steps(int pass, bool along_row, bool reducing) const {
    std::vector<int> found;
    for (int value = chain_.inputs_; value < std::ssize(values_); ++value) {
      if (values_[value].pass == pass && values_[value].along_row == along_row &&
          StepOf(value).reduce.has_value() == reducing)
        found.push_back(value);
    }
    return found;
  }

  Vecs EachRow(const std::function<Vec(int64_t row)>& make) const {
    Vecs results;
    for (int64_t row = 0; row < rows_; ++row) results.push_back(make(row));
    return results;
  }

  Vecs Evaluate(int value, const std::function<Vecs(int input)>& read) {
    std::vector<Vecs> inputs(rows_);
    for (const int input : StepOf(value).inputs) {
      const Vecs given = read(input);
      for (int64_t row = 0; row < rows_; ++row) inputs[row].push_back(given[row]);
    }
    return v_.EvaluateTogether(StepOf(value).formula, inputs);
  }

  Pointer InBuffer(const Value& value, int64_t row, Index start) const {
    return scratch_ + (start * SizeOf(value.dtype) + v_.At(value.buffer.value() + row * chain_.BufferRowBytes(value)));
  }

  void StoreOutputs(const std::map<int, Vecs>& made, Index start, Index count) {
    for (int output = 0; output < std::ssize(chain_.rows_.outputs); ++output) {
      const auto found = made.find(chain_.rows_.outputs[output]);
      for (int64_t row = 0; row < rows_ && found != made.end(); ++row)
        memory_.store(output, row, start, count, found->second[row]);
    }
  }

  // Of a value that this pass does not make.
  Vecs Load(int number, Index start, Index count) {
    const Value& value = values_[number];
    return EachRow([&](int64_t row) {
      if (!value.along_row) return v_.Shuffle(of_row_.at(number)[row], IntList(kLanes));
      if (number < chain_.inputs_) return memory_.load(number, row, start, count, kLanes);
      return v_.Load(InBuffer(value, row, start), value.dtype, kLanes);
    });
  }

  // `totals` has the rows of each reduction in turn.
  Vecs EmitVector(int pass, Index start, Index count, Vecs totals) {
    std::map<int, Vecs> made;
    std::map<int, Vecs> loaded;
    const auto read = [&](int value) {
      if (made.contains(value)) return made[value];
      if (!loaded.contains(value)) loaded[value] = Load(value, start, count);
      return loaded[value];
    };
    for (const int value : Steps(pass, /*along_row=*/true, /*reducing=*/false)) {
      const Vecs result = Evaluate(value, read);
      made[value] = result;
    }

    auto total = totals.begin();
    for (const int value : Steps(pass + 1, /*along_row=*/false, /*reducing=*/true)) {
      for (const Vec& terms : read(StepOf(value).inputs[0])) {
        const Vec used = v_.KeepFirst(v_.Convert(terms, total->dtype), count, Identity(value));
        *total = ReductionOf(value).Combine(v_, used, *total);
        ++total;
      }
    }

    for (const auto& [value, results] : made) {
      for (int64_t row = 0; row < rows_ && values_[value].buffer; ++row)
        v_.Store(InBuffer(values_[value], row, start), results[row]);
    }
    StoreOutputs(made, start, count);
    return totals;
  }

  void EmitPass(int pass) {
    const std::vector<int> reductions = Steps(pass + 1, /*along_row=*/false, /*reducing=*/true);
    if (reductions.empty() && Steps(pass, /*along_row=*/true, /*reducing=*/false).empty()) return;
    std::vector<Total> carried;
    for (const int value : reductions)
      carried.insert(carried.end(), rows_, {ReductionOf(value), values_[value].dtype, kLanes});
    Vecs totals =
        ForReducing(v_, length_ / kLanes, chain_.length_.most() / kLanes, carried,
                    [&](Index i, const Vecs& so_far) { return EmitVector(pass, i * kLanes, kLanes, so_far); });
    const Index rest = length_ % kLanes;
    totals = v_.ForCarrying(0, Min(rest, 1), totals,
                            [&](Index, const Vecs& so_far) { return EmitVector(pass, length_ - rest, rest, so_far); });

    auto total = totals.begin();
    for (const int value : reductions) {
      of_row_[value] = EachRow([&](int64_t) {
        const Vec folded = ReductionOf(value).Fold(v_, *total++);
        if (StepOf(value).reduce != op::Reduce::kMean) return folded;
        return v_.Apply(Opcode::kDiv, folded, v_.SplatCount(length_, folded.dtype, 1));
      });
    }
  }

  const RowChain& chain_;
  const std::vector<Value>& values_;
  VectorBuilder& v_;
  Pointer scratch_;
  int64_t rows_;
  Index length_;
  const Memory& memory_;
  std::map<int, Vecs> of_row_;  // The values that are the same along the row, in one lane.
};

void RowChain::Emit(VectorBuilder& v, Pointer scratch, int64_t rows, const Memory& memory,
                    std::optional<Index> used) const {
  HONE_CHECK(rows >= 1 && rows <= kMostRows);
  Emitter(*this, v, scratch, rows, used.value_or(v.At(length_)), memory).Emit();
}

}  // namespace hone
