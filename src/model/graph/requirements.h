// What a graph needs of its sizes. What cannot be proved when it is built is checked when it runs.
#pragma once

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/model/graph/tensor_type.h"

namespace hone {

// surplus >= 0, or with `is_exact` surplus == 0.
struct Comparison {
  Size surplus;
  bool is_exact = false;

  bool HoldsFor(int64_t value) const { return is_exact ? value == 0 : value >= 0; }
  auto operator<=>(const Comparison&) const = default;
};

// It holds if all its comparisons do.
struct Claim {
  std::vector<Comparison> comparisons;

  friend Claim operator&&(Claim a, const Claim& b) {
    a.comparisons.insert(a.comparisons.end(), b.comparisons.begin(), b.comparisons.end());
    return a;
  }
};

Claim Holds(bool fact);
Claim AtMost(const Size& a, const Size& b);
inline Claim Within(const Size& a, const Size& least, const Size& most) { return AtMost(least, a) && AtMost(a, most); }
Claim Same(const Size& a, const Size& b);
Claim Same(const SizeList& a, const SizeList& b);

struct Requirement {
  Comparison comparison;
  std::string cause;  // What is wrong if it does not hold.
  int origin = 0;     // An index into Graph::origins.
  int body = 0;       // It must hold only if the body of this number runs.
};

// Collects requirements.
class Needs {
 public:
  // For claims that follow from those that a graph has already. It only looks for the ones that are plainly false.
  static Needs Implied() { return Needs(false); }
  Needs() = default;

  // Fails if the claim is false for all sizes. The cause is text, numbers, sizes, shapes and types.
  template <typename... Parts>
  absl::Status Add(const Claim& claim, const Parts&... cause) {
    return AddLazily(claim, [&] { return absl::StrCat(Words(cause)...); });
  }

  std::vector<Requirement> Take() { return std::exchange(open_, {}); }

 private:
  explicit Needs(bool collects) : collects_(collects) {}

  template <typename Part>
  static std::string Words(const Part& part) {
    if constexpr (std::is_convertible_v<Part, absl::AlphaNum>) {
      return absl::StrCat(part);
    } else {
      return ToString(part);
    }
  }

  absl::Status AddLazily(const Claim& claim, const std::function<std::string()>& cause);

  bool collects_ = true;
  std::vector<Requirement> open_;
};

// Of two sizes that a graph requires to be the same, the one that stands for both.
Size SimplerOf(const Size& a, const Size& b);

// numpy's rule, except that an open size never counts as 1: it must be the same as the size that it meets.
absl::StatusOr<SizeList> Broadcast(const SizeList& a, const SizeList& b, Needs& needs);

// The tensor limit, for a type that CheckLimits has passed.
Claim WithinLimit(const TensorType& type);

}  // namespace hone
