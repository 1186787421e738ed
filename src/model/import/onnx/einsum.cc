// ONNX's Einsum, as transposes, sums and matrix products.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// One character for each axis. The axes of an ellipsis get the characters before kAfterEllipsis.
using Labels = std::string;
constexpr char kEllipsis = '.';
constexpr char kAfterEllipsis = ' ';

bool Contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Those of `labels` that are, or are not, in `others`.
Labels Keep(Labels labels, const Labels& others, bool if_there = true) {
  std::erase_if(labels, [&](char label) { return Contains(others, label) != if_there; });
  return labels;
}

Labels EllipsisLabels(int64_t count) {
  Labels labels;
  for (int64_t i = count; i > 0; --i) labels += static_cast<char>(kAfterEllipsis - i);
  return labels;
}

struct Term {
  TensorId tensor;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(GraphBuilder& b) : b_(b) {}

  // Axes of size 1 are dropped, which is all that broadcasting needs. A repeated label takes the diagonal.
  Term Read(TensorId tensor, const Labels& labels) {
    Term term = {tensor, ""};
    SizeList shape;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const Size size = b_.shape(tensor)[axis];
      Size& known = sizes_.try_emplace(labels[axis], size).first->second;
      if (size == 1) continue;
      if (known == 1) known = size;
      b_.Require(Same(known, size), "one label of its equation has the sizes ", known, " and ", size);
      term.labels += labels[axis];
      shape.push_back(known);
    }
    term.tensor = b_.Reshape(tensor, shape);
    for (const char label : Labels(term.labels)) {
      while (std::ranges::count(term.labels, label) > 1 && b_.ok()) TakeDiagonal(term, label);
    }
    return term;
  }

  // Sums over every label that is not `needed`.
  Term Multiply(Term left, Term right, const Labels& needed) {
    left = SumAllBut(left, needed + right.labels);
    right = SumAllBut(right, needed + left.labels);
    const Labels shared = Keep(left.labels, right.labels);
    const Labels batch = Keep(shared, needed);
    const Labels summed = Keep(shared, needed, false);
    const Labels rows = Keep(left.labels, shared, false);
    const Labels columns = Keep(right.labels, shared, false);
    const TensorId product = MatMul(b_, Grouped(left, {batch, rows, summed}), Grouped(right, {batch, summed, columns}));
    return {b_.Reshape(product, ShapeOf(batch + rows + columns)), batch + rows + columns};
  }

  TensorId Finish(Term term, const Labels& output) {
    term = SumAllBut(term, output);
    return b_.Reshape(Ordered(term, Keep(output, term.labels)), ShapeOf(output));
  }

 private:
  SizeList ShapeOf(const Labels& labels) {
    SizeList shape;
    for (const char label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  TensorId Ordered(const Term& term, const Labels& order) {
    Shape permutation;
    for (const char label : order) permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
    return b_.Transpose(term.tensor, permutation);
  }

  // With one axis for each group of labels.
  TensorId Grouped(const Term& term, const std::array<Labels, 3>& groups) {
    SizeList shape;
    for (const Labels& group : groups) shape.push_back(Product(ShapeOf(group)));
    if (groups[0].empty()) shape.erase(shape.begin());
    return b_.Reshape(Ordered(term, groups[0] + groups[1] + groups[2]), shape);
  }

  void TakeDiagonal(Term& term, char label) {
    for (int moved = 0; moved < 2; ++moved) {
      const size_t axis = term.labels.find(label);
      term.tensor = MoveAxis(b_, term.tensor, static_cast<int64_t>(axis), -1);
      term.labels.erase(axis, 1);
    }
    SizeList shape = ShapeOf(term.labels);
    shape.push_back(sizes_[label] * sizes_[label]);
    term = {SliceAxis(b_, b_.Reshape(term.tensor, shape), -1, 0, INT64_MAX, b_.Fixed(sizes_[label]) + 1),
            term.labels + label};
  }

  Term SumAllBut(const Term& term, const Labels& needed) {
    Shape axes;
    for (const char label : Keep(term.labels, needed, false))
      axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    return {Reduce(b_, op::Reduce::kSum, term.tensor, axes, /*keep_axes=*/false), Keep(term.labels, needed)};
  }

  GraphBuilder& b_;
  std::map<char, Size> sizes_;
};

// With kEllipsis replaced by so many labels. Nothing unless it is letters around at most one ellipsis.
std::optional<Labels> Expanded(Labels text, int64_t ellipsis_axes) {
  const size_t at = text.find(kEllipsis);
  if (at != Labels::npos) text.erase(at, 1);
  if (ellipsis_axes < 0 || !std::ranges::all_of(text, absl::ascii_isalpha)) return std::nullopt;
  return at == Labels::npos ? text : text.insert(at, EllipsisLabels(ellipsis_axes));
}

// Without an arrow: the ellipsis, and then the letters that occur once, in order.
Labels ImpliedOutput(const Labels& all) {
  Labels output = all;
  std::erase_if(output, [&](char label) { return label < kAfterEllipsis || std::ranges::count(all, label) > 1; });
  std::ranges::sort(output);
  return kEllipsis + output;
}

TensorId Einsum(Call n) {
  GraphBuilder& b = n.b;
  const std::vector<std::string> given = n.Texts("equation");
  const std::string equation = given.empty() ? "" : given[0];
  const absl::Status misfit = Invalid("its equation '", equation, "' does not fit its inputs");
  const std::vector<std::string> sides = absl::StrSplit(absl::StrReplaceAll(equation, {{" ", ""}, {"...", "."}}), "->");
  const std::vector<std::string> texts = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || texts.size() != n.count()) return b.Fail(misfit);

  Contraction contraction(b);
  std::vector<Term> terms;
  Labels all;
  int64_t longest_ellipsis = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int64_t ellipsis_axes = Contains(texts[i], kEllipsis) ? b.rank(n.in(i)) - std::ssize(texts[i]) + 1 : 0;
    const std::optional<Labels> labels = Expanded(texts[i], ellipsis_axes);
    if (!labels || std::ssize(*labels) != b.rank(n.in(i))) return b.Fail(misfit);
    longest_ellipsis = std::max(longest_ellipsis, ellipsis_axes);
    all += *labels;
    terms.push_back(contraction.Read(n.in(i), *labels));
  }
  const std::optional<Labels> output = Expanded(sides.size() == 2 ? sides[1] : ImpliedOutput(all), longest_ellipsis);
  const auto is_new_or_repeated = [&](char label) {
    return !Contains(all, label) || std::ranges::count(*output, label) > 1;
  };
  if (!output || std::ssize(*output) > kMaxRank || std::ranges::any_of(*output, is_new_or_repeated))
    return b.Fail(misfit);

  Term product = terms[0];
  for (size_t i = 1; i < terms.size() && b.ok(); ++i) {
    Labels needed = *output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    product = contraction.Multiply(product, terms[i], needed);
  }
  return b.ok() ? contraction.Finish(product, *output) : kNoTensor;
}

}  // namespace

void AddOnnxEinsum(OnnxConverters& c) { c.Add("Einsum", Einsum); }

}  // namespace hone
