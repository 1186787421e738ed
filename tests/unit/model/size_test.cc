#include "src/model/graph/open_axes.h"
#include "src/model/graph/size_folder.h"
#include "src/runtime/numbers.h"
#include "tests/support/random.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

// A size, and what plain arithmetic gives for it at each of some points.
struct DrawnSize {
  Size size;
  IntList values;
};

class SizeDrawer {
 public:
  static constexpr int kPoints = 24;

  explicit SizeDrawer(uint64_t seed) : random_(seed), points_(kPoints) {
    for (int number = 0; number < 3; ++number) {
      const int64_t least = random_.Pick({-9, 0, 0, 1, 1, 7});
      const SizeRange range = {least, least + random_.Pick<int64_t>({1, 5, 40, kMaxTensorBytes})};
      DrawnSize& symbol = symbols_.emplace_back(DrawnSize{Size::Symbol(number, range, absl::StrCat("s", number))});
      for (IntList& point : points_) {
        const int64_t most = std::min(range.most, least + 40);
        point.push_back(
            symbol.values.emplace_back(random_.OneIn(3) ? random_.Pick({least, most}) : random_.Int(least, most)));
      }
    }
  }

  const std::vector<IntList>& points() const { return points_; }

  DrawnSize Draw(int depth) {
    using runtime::Step;
    if (depth == 0) return random_.OneIn(3) ? Number(random_.Int(-4, 9)) : symbols_[random_.Int(0, 2)];
    const auto kind = random_.Pick(
        {Step::kAdd, Step::kSubtract, Step::kMultiply, Step::kDivide, Step::kDivide, Step::kMin, Step::kMax});
    const DrawnSize a = Draw(depth - 1);
    const bool by_number = (kind == Step::kDivide || kind == Step::kMultiply) && !random_.OneIn(4);
    const DrawnSize b = by_number ? Number(random_.Pick({2, 2, 3, 4, 8, -2}))
                                  : Draw(static_cast<int>(random_.Int(0, std::min(depth - 1, 2))));
    DrawnSize result;
    switch (kind) {
      case Step::kAdd: result.size = a.size + b.size; break;
      case Step::kSubtract: result.size = a.size - b.size; break;
      case Step::kMultiply: result.size = a.size * b.size; break;
      case Step::kDivide: result.size = FloorDivide(a.size, b.size); break;
      case Step::kMin: result.size = Lesser(a.size, b.size); break;
      case Step::kMax: result.size = Greater(a.size, b.size); break;
    }
    for (int point = 0; point < kPoints; ++point)
      result.values.push_back(runtime::Apply(kind, a.values[point], b.values[point]));
    return result;
  }

 private:
  static DrawnSize Number(int64_t value) { return {value, IntList(kPoints, value)}; }

  Random random_;
  std::vector<IntList> points_;
  std::vector<DrawnSize> symbols_;
};

TEST(SizeTest, SimplifyingKeepsEveryValueAndProvesOnlyWhatHolds) {
  int proofs = 0;
  for (int round = 0; round < Rounds(4000); ++round) {
    SizeDrawer drawer(round);
    const DrawnSize a = drawer.Draw(1 + round % 5);
    const DrawnSize b = drawer.Draw(round % 3);
    SCOPED_TRACE(absl::StrCat("seed ", round, ": ", ToString(a.size), " and ", ToString(b.size)));
    const bool is_at_most = IsAtMost(a.size, b.size);
    const std::optional<Size> quotient = ExactQuotient(a.size, b.size);
    proofs += is_at_most ? 1 : 0;
    for (int point = 0; point < SizeDrawer::kPoints; ++point) {
      Substitution value_of = SubstitutingValues(drawer.points()[point]);
      ASSERT_EQ(value_of(a.size).known_value(), a.values[point]);
      ASSERT_TRUE(a.size.range().Holds(a.values[point]));
      ASSERT_TRUE(!is_at_most || a.values[point] <= b.values[point]);
      ASSERT_TRUE(!quotient || value_of(*quotient).known_value() * b.values[point] == a.values[point]);
    }
  }
  EXPECT_GT(proofs, 400);
}

TEST(SizeTest, GivesEqualSizesOneForm) {
  const Size side = Size::Symbol(0, {1, 512}, "side");
  const Size past = Size::Symbol(1, kAnySize, "past");
  EXPECT_EQ((past + side) * 12 - 12 * past, side * 12);
  EXPECT_EQ(CeilDivide(CeilDivide(side, 2), 2), CeilDivide(side, 4));
  EXPECT_EQ(FloorDivide(side * past * 6 + 1, 3), 2 * past * side);
  EXPECT_EQ(Lesser(side, 512), side);
  EXPECT_EQ(Greater(past + side, past), side + past);
  EXPECT_EQ((100 - side).range(), (SizeRange{-412, 99}));
}

TEST(SizeTest, AnOverflowInARunSticks) {
  using runtime::Step;
  const int64_t too_much = runtime::Apply(Step::kMultiply, int64_t{1} << 32, int64_t{1} << 32);
  for (const Step::Kind kind : {Step::kSubtract, Step::kDivide, Step::kMin})
    EXPECT_EQ(runtime::Apply(kind, too_much, 2), runtime::kOverflow);
}

TEST(AxisSizesTest, AreSortedAndMayNotOverlap) {
  EXPECT_EQ(SizesText(Must(MakeAxisSizes({{8, 20}, {1, 1}, {1, 1}}))), "1,8..20");
  EXPECT_THAT(MessageOf(MakeAxisSizes({{1, 8}, {8, 8}})), testing::HasSubstr("overlap"));
  EXPECT_THAT(MessageOf(MakeAxisSizes({{1, int64_t{1} << 31}})), testing::HasSubstr("2147483647"));
}

}  // namespace
}  // namespace hone
