#include "src/kernels/cpu/cpus.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

TEST(BorrowedNameTest, ACpuThatLlvmDoesNotKnowGetsANotice) {
  for (const char* llvm_name : {"generic", "x86-64", "a-cpu-of-next-year"}) {
    EXPECT_THAT(DescribeBorrowedName(llvm_name).value_or(""),
                testing::AllOf(testing::HasSubstr("does not know"), testing::HasSubstr(NativeTarget().name)));
  }
}

TEST(BorrowedNameTest, ACpuUnderItsOwnNameGetsNone) {
  if (NativeTarget().name.starts_with("generic")) GTEST_SKIP() << "this CPU has no name of its own";
  EXPECT_EQ(DescribeBorrowedName(NativeTarget().name), std::nullopt);
}

}  // namespace
}  // namespace hone
