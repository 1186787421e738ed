#include "src/model/graph/open_axes.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

std::optional<Size> Fitted(const std::function<int64_t(int64_t batch, int64_t length)>& formula) {
  const SampleGrid grid({{1, 32}, {7, 7}, {1, 512}}, {{17, 19, 23, 29}, {31, 37, 41, 43}});
  IntList values;
  for (const IntList& point : grid.points()) values.push_back(formula(point[0], point[2]));
  return grid.Fit(values);
}

TEST(SampleGridTest, FindsPolynomials) {
  const std::optional<Size> size = Fitted([](int64_t b, int64_t n) { return 12 * b * n * n - n + 3; });
  EXPECT_EQ(ToString(size.value_or(0), {"batch", "fixed", "length"}), "12*batch*length*length-length+3");
  EXPECT_EQ(Fitted([](int64_t, int64_t) { return INT64_MAX; }), Size(INT64_MAX));
}

TEST(SampleGridTest, RefusesWhatIsNone) {
  EXPECT_FALSE(Fitted([](int64_t, int64_t n) { return (n + 1) / 2; }));
  EXPECT_FALSE(Fitted([](int64_t b, int64_t) { return b * b * b; }));
  EXPECT_FALSE(Fitted([](int64_t, int64_t n) { return std::min<int64_t>(n, 42); }));
  EXPECT_FALSE(Fitted([](int64_t b, int64_t n) { return b * n * 1'000'000'000'000; }));
}

TEST(SampleGridTest, BoundsASizeThatShrinks) {
  const SampleGrid grid({{4, 64}}, {{17, 19, 23, 29}});
  EXPECT_EQ(grid.MostOf(100 - Size::OfAxis(0)), 96);
}

TEST(AxisSizesTest, AreSortedAndMayNotOverlap) {
  EXPECT_EQ(SizesText(Must(MakeAxisSizes({{8, 20}, {1, 1}, {1, 1}}))), "1,8..20");
  EXPECT_THAT(MessageOf(MakeAxisSizes({{1, 8}, {8, 8}})), testing::HasSubstr("overlap"));
  EXPECT_THAT(MessageOf(MakeAxisSizes({{1, 40'000}})), testing::HasSubstr("32768"));
}

}  // namespace
}  // namespace hone
