// The log's times hold only for the code that was timed, so code must not change without kGeneratorVersion.
//
// emitted_code_N.txt has, for version N, a digest of the IR of some kernels of every algorithm on every ISA. After a
// change on purpose, raise the version and run this test: it writes the new file. Then delete the old one.
#include <map>
#include <sstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/layers/task_kernel.h"
#include "src/records/implied_algorithm.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

// Compilers evaluate a call's arguments in different orders, and so hone's emitters write some instructions in
// different orders. So each instruction is named after its text and those of its operands, and the names are sorted.
std::string DigestOfIr(const std::string& ir) {
  std::map<std::string, std::string> names;
  std::vector<std::string> all;
  for (const absl::string_view line : absl::StrSplit(ir, '\n')) {
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find(';')), absl::ByAnyChar(" ,()[]"), absl::SkipEmpty());
    if (words.empty() || words[0].ends_with(":") || words[0] == "declare" || words[0] == "target") continue;
    const bool is_of_llvm = words[0] == "attributes" && line.find("target-features") == absl::string_view::npos;
    if (is_of_llvm) continue;
    std::string text;
    for (const std::string& word : words) {
      const bool is_numbered = word[0] == '%' || word[0] == '#';
      absl::StrAppend(&text, is_numbered ? names[word] : word, " ");
    }
    all.push_back(Sha256(text));
    if (words[0][0] == '%') names[words[0]] = all.back();
  }
  std::ranges::sort(all);
  return Sha256(absl::StrJoin(all, "")).substr(0, 12);
}

struct Case {
  std::string cpu;
  std::string key;
  std::string values;
  std::string schedule;  // Or the name of an algorithm, for its default.

  std::string Digest() const {
    const Target target = Must(TargetNamed(cpu));
    const Task task = Must(ParseKey(key));
    absl::StatusOr<Schedule> parsed = ParseSchedule(schedule);
    for (const PlanPtr& plan : DefaultOfEachAlgorithm(task, *target.isa, /*threads=*/1)) {
      if (plan->algorithm() == schedule) parsed = plan->schedule;
    }
    const KernelSpec spec =
        Must(MakeKernelSpec(task, *target.isa, WithAlgorithm(key, Must(parsed)), Must(ParseValueClass(values))));
    return DigestOfIr(Must(ListKernel(MakeKernel(spec), target, Listing::kLlvmIr)));
  }
};

std::string DrawCases() {
  std::string text;
  Random random(1);
  for (const char* cpu : kCpus) {
    const Isa& isa = *Must(TargetNamed(cpu)).isa;
    const auto add = [&](const Task& task, const std::string& schedule) {
      Layer layer = MakeSampleLayer(task, 1).layer;
      VaryValues(layer, random);
      const Case one = {cpu, Key(task), ToString(ValuesOf(layer)), schedule};
      absl::StrAppend(&text, one.cpu, " ", one.key, " ", one.values, " ", one.schedule, " ", one.Digest(), "\n");
    };
    for (const char* key :
         {"conv2d/1x14x14x256/o96/k3x3/p1.1.1.1/u8-u8/add-u8", "depthwise/1x28x28x72/o72/k3x3/p1.1.1.1/u8-u8/wzp"}) {
      const Task task = Must(ParseKey(key));
      for (const PlanPtr& plan : DefaultOfEachAlgorithm(task, isa, /*threads=*/1)) add(task, plan->algorithm());
    }
    for (const NumberedFamily& family : AllFamilies()) {
      for (int round = 0; round < 3; ++round) {
        if (const auto drawn = RandomTaskOf(family.number, isa, random)) add(drawn->first, ToString(drawn->second));
      }
    }
  }
  return text;
}

TEST(EmittedCodeTest, ChangesOnlyWithTheGeneratorsVersion) {
  const std::string path = absl::StrCat(HONE_TESTS_FOLDER "/unit/kernels/emitted_code_", kGeneratorVersion, ".txt");
  if (!std::filesystem::exists(path)) {
    ASSERT_OK(WriteFile(path, DrawCases()));
    FAIL() << "wrote " << path << "; commit it";
  }
  std::istringstream lines(Must(ReadFile(path)));
  int count = 0;
  Case one;
  for (std::string digest; lines >> one.cpu >> one.key >> one.values >> one.schedule >> digest; ++count) {
    ASSERT_EQ(one.Digest(), digest) << "the code of " << one.key << " for " << one.cpu << " with " << one.schedule
                                    << " has changed; raise kGeneratorVersion";
  }
  EXPECT_GT(count, 100);
}

}  // namespace
}  // namespace hone
