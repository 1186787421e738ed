#include "worker/model_trial/agreement.h"

#include <cmath>

namespace hone {
namespace {

// Of the output's own size. Each quantizing after a float task can turn a last bit into a whole step, so this finds
// only gross faults. Trials hold each such task to its own tolerance.
constexpr double kMostFloatError = 0.25;

bool SumsAlike(const Program& a, const Program& b) {
  return std::ranges::equal(a.tasks, b.tasks, [](const TaskChoice& x, const TaskChoice& y) {
    return !IsFloat(x.task) || ToString(x.choice.schedule()) == ToString(y.choice.schedule());
  });
}

// Made-up weights may overflow, so what is not finite does not count.
bool IsClose(const Array& got, const Array& expected) {
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    const double difference = got.DoubleAt(i) - expected.DoubleAt(i);
    if (!std::isfinite(difference)) continue;
    error += difference * difference;
    size += expected.DoubleAt(i) * expected.DoubleAt(i);
  }
  return error <= kMostFloatError * kMostFloatError * size;
}

// Positions, classes and truth values jump at a tie.
bool VariesSmoothly(DType dtype) { return IsFloatingPoint(dtype) || IsByte(dtype); }

}  // namespace

absl::Status CheckAgreement(const Program& tuned, const std::vector<Array>& outputs, const Program& plain,
                            const std::vector<Array>& expected) {
  const bool is_exact = SumsAlike(tuned, plain);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == expected[i]) continue;
    // A size that depends on data jumps at a tie too.
    if (!is_exact && (outputs[i].shape() != expected[i].shape() || !VariesSmoothly(outputs[i].dtype()) ||
                      IsClose(outputs[i], expected[i])))
      continue;
    return absl::DataLossError(absl::StrCat("with made-up weights, output ", i,
                                            " of the tuned build differs from the default build's. Compare `hone run` "
                                            "with `hone run --reference` before you use these schedules"));
  }
  return absl::OkStatus();
}

}  // namespace hone
