#pragma once

#include "gmock/gmock.h"
#include "src/base/status.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression), absl::OkStatus())

namespace hone {

// For set-up that must work: a failure fails the test, and ends it by the exception that value() throws.
template <typename T>
T Must(absl::StatusOr<T> result) {
  EXPECT_EQ(result.status(), absl::OkStatus());
  return std::move(result).value();
}

template <typename T>
std::string MessageOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

}  // namespace hone
