#include "src/model/graph/functions.h"

#include <cmath>

#include "src/model/reference/reference.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::ElementsAre;
using testing::IsNan;

Array Apply(const std::function<Expr(Expr)>& function, const std::vector<float>& values) {
  return Must(
      Evaluate(op::Map{UnaryFormula(DType::kFloat32, function)}, {Array::FromFloats({std::ssize(values)}, values)}))[0];
}

TEST(FunctionsTest, AreWithinAMillionthOfLibm) {
  struct Case {
    const char* name;
    Expr (*ours)(Expr);
    double (*theirs)(double);
  };
  const std::vector<Case> cases = {{"exp", Exp, std::exp},
                                   {"log", Log, std::log},
                                   {"erf", Erf, std::erf},
                                   {"tanh", Tanh, std::tanh},
                                   {"sin", Sin, std::sin},
                                   {"cos", Cos, std::cos},
                                   {"logistic", Logistic, [](double x) { return 1 / (1 + std::exp(-x)); }},
                                   {"round", Round, std::nearbyint},
                                   {"floor", Floor, std::floor},
                                   {"ceil", Ceil, std::ceil}};
  std::vector<float> values = {0.5F, 1.5F, 2.5F, -0.5F, 8388609.0F, 1e-42F};
  for (int step = -6000; step < 6000; ++step)
    values.push_back((step % 2 == 0 ? 1.0F : -1.0F) * std::exp2(static_cast<float>(step) / 199));
  for (const Case& c : cases) {
    const Array got = Apply(c.ours, values);
    for (int64_t i = 0; i < got.size(); ++i) {
      const double expected = c.theirs(values[i]);
      if (std::isfinite(static_cast<float>(expected))) {
        ASSERT_NEAR(got.FloatAt(i), expected, std::abs(expected) * 1e-6 + 1e-38) << c.name << " of " << values[i];
      }
    }
  }
}

TEST(FunctionsTest, TheExponentialOfASoftmaxIsCloseOrZeroAndNeverSubnormal) {
  std::vector<float> values = {-1e4F, -3.4e38F, -INFINITY};
  for (int step = 0; step < 12000; ++step) values.push_back(static_cast<float>(step) / -101);
  const Array got = Apply(ExpUpToOne, values);
  for (int64_t i = 0; i < got.size(); ++i) {
    const double expected = values[i] < -80 ? 0 : std::exp(double{values[i]});
    ASSERT_NEAR(got.FloatAt(i), expected, expected * 1e-6) << values[i];
  }
  EXPECT_THAT(Apply(ExpUpToOne, {0, NAN}).Floats(), ElementsAre(1, IsNan()));
  EXPECT_THAT(Apply(Erf, {4, -INFINITY, NAN}).Floats(), ElementsAre(1, -1, IsNan()));
}

TEST(FunctionsTest, RemaindersAndSinesHoldForEveryExponent) {
  std::vector<float> values;
  for (int exponent = -149; exponent < 127; ++exponent)
    values.push_back(std::ldexp(exponent % 2 == 0 ? 1.7320508F : -1.1F, exponent));
  const Array sines = Apply(Sin, values);
  for (int64_t i = 0; i < sines.size(); ++i)
    ASSERT_NEAR(sines.FloatAt(i), std::sin(double{values[i]}), 1e-7) << values[i];
  for (const float divisor : {0.1F, -3.0F, 1e-44F, 2e38F}) {
    const Array rests = Apply([&](Expr x) { return TruncatedMod(x, x.Constant(divisor)); }, values);
    for (int64_t i = 0; i < rests.size(); ++i) ASSERT_EQ(rests.FloatAt(i), std::fmod(values[i], divisor)) << values[i];
  }
}

TEST(FunctionsTest, PowersAreRoundedOnce) {
  const std::vector<float> bases = {0,  -0.0F, 1e-42F, 0.3F,  1,        -1,        1.0000001F,
                                    -2, 3,     7.5F,   1e20F, INFINITY, -INFINITY, NAN};
  for (const float exponent : {0.0F, 0.25F, -3.0F, 9.0F, 15.0F, 127.0F, -1.7F, 3e6F, 1e30F, INFINITY, -INFINITY, NAN}) {
    const Array got = Apply([&](Expr x) { return Pow(x, x.Constant(exponent)); }, bases);
    for (int64_t i = 0; i < got.size(); ++i) {
      const auto expected = static_cast<float>(std::pow(double{bases[i]}, double{exponent}));
      EXPECT_TRUE(got.FloatAt(i) == expected || (std::isnan(got.FloatAt(i)) && std::isnan(expected)))
          << bases[i] << " to the " << exponent << " is " << got.FloatAt(i);
    }
  }
}

TEST(FunctionsTest, TheStandInsForInstructionsGiveTheirBits) {
  const auto apply = [](const std::function<Expr(Expr)>& function, const Array& values) {
    return Evaluate(op::Map{UnaryFormula(values.dtype(), function)}, {values})->front();
  };
  const Array halves =
      Array::FromBytes({DType::kFloat16, {1 << 16}}, Array::FromInts(DType::kUInt16, {1 << 16}, Iota(1 << 16)).bytes());
  EXPECT_TRUE(apply(WidenFloat16ByBits, halves) == apply([](Expr x) { return Cast(x, DType::kFloat32); }, halves));

  // Ties between two float16 values, and what lies next to them.
  IntList bits;
  for (int64_t top = 0; top < 1 << 20; top += top % 64 < 4 ? 1 : 7)
    bits.insert(bits.end(), {top << 12, (top << 12) + 1, (top << 12) - 1});
  const Shape shape = {std::ssize(bits)};
  const Array floats = Array::FromBytes({DType::kFloat32, shape}, Array::FromInts(DType::kInt32, shape, bits).bytes());
  EXPECT_TRUE(apply(NarrowToFloat16ByBits, floats) == apply([](Expr x) { return Cast(x, DType::kFloat16); }, floats));
  const Array numbers = apply([](Expr x) { return Select(Equal(x, x), x, x.Constant(0)); }, floats);
  EXPECT_TRUE(apply(RoundByAdding, numbers) == apply(Round, numbers));
}

TEST(FunctionsTest, HandleTheEndsOfTheirDomains) {
  EXPECT_THAT(Apply(Exp, {-INFINITY, 100, NAN}).Floats(), ElementsAre(0, INFINITY, IsNan()));
  EXPECT_THAT(Apply(Log, {0, -1, INFINITY}).Floats(), ElementsAre(-INFINITY, IsNan(), INFINITY));
  EXPECT_THAT(Apply(Logistic, {-200, 200}).Floats(), ElementsAre(0, 1));
  EXPECT_THAT(Apply(Logistic, {-INFINITY, 0, NAN}).Floats(), ElementsAre(0, 0.5, IsNan()));
  EXPECT_THAT(Apply(Tanh, {-INFINITY, 20, NAN}).Floats(), ElementsAre(-1, 1, IsNan()));
  EXPECT_THAT(Apply([](Expr x) { return Pow(x, -1.0); }, {-2, 1}).Floats(), ElementsAre(-0.5, 1));
  EXPECT_THAT(Apply([](Expr x) { return Cast(x, DType::kUInt8); }, {300.7F, -1.5F, NAN}).Ints(),
              ElementsAre(44, 255, 0));
}

TEST(QuantizationTest, TiesGoToEvenAndNanToTheMinimum) {
  const OutputRange range = {DType::kInt8, 3, -100, 100};
  const std::vector<float> values = {0.5F, 1.5F, -2.5F, 1e30F, -1e30F, NAN};
  const Shape expected = {3, 5, 1, 100, -100, -100};
  EXPECT_EQ(Apply([&](Expr x) { return RoundInto(x, range); }, values).Ints(), expected);
  for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(RoundInto(values[i], range), expected[i]);
}

TEST(QuantizationTest, FixedPointAddDiffersFromRealArithmeticOnlyNearTies) {
  const std::optional<FixedPointAdd> add =
      FixedPointAdd::Make(0.37F, 120, -1.91F, 7, OutputRange::Whole(DType::kUInt8, 200));
  ASSERT_TRUE(add.has_value());
  for (int i = 0; i < 256 * 256; ++i) {
    const int a = i / 256;
    const int b = i % 256;
    const double real = std::clamp((a - 120) * 0.37 - (b - 7) * 1.91 + 200, 0.0, 255.0);
    ASSERT_NEAR(add.value_or(FixedPointAdd()).Apply(a, b), real, 0.501);
  }
}

}  // namespace
}  // namespace hone
