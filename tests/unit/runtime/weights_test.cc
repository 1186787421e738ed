#include "src/runtime/weights.h"

#include <cstring>

#include "src/base/files.h"
#include "src/runtime/report.h"
#include "tests/support/status_matchers.h"

namespace hone::runtime {
namespace {

// A library holds its file's header. This is what one does that was built with the released file's constants.
TEST(WeightsTest, AReleasedFileLoads) {
  const std::string path = HONE_TESTS_FOLDER "/fixtures/v1.weights";
  const std::string file = Must(ReadFile(path));
  Checksum checksum;
  checksum.Add(file.data() + kWeightsStart, std::ssize(file) - kWeightsStart);
  OutsideWeights weights = {.expected = {.bytes = file.size() - kWeightsStart, .checksum = checksum.value()}};
  ASSERT_EQ(hone_load_weights(&weights, path.c_str()), kOk);
  EXPECT_EQ(std::memcmp(weights.mapping, file.data(), file.size()), 0);
  hone_unload_weights(&weights);
}

}  // namespace
}  // namespace hone::runtime
