#include "src/model/import/tflite/file.h"

#include "src/base/text.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

absl::Status Damaged() {
  return Invalid("this TFLite file is truncated or damaged. Download or export the model again");
}

class Lister {
 public:
  // Operators may all point at one long list or name, and composites at one long subgraph, which each would copy.
  Lister(TfliteFile& file, flatbuffers::Verifier& verifier)
      : file_(file), verifier_(verifier), allowance_(16 * std::ssize(file.bytes) + (1 << 24)) {}

  // `given` are the values that stand for its inputs, unless it is the main one. Gives those of its outputs.
  absl::StatusOr<std::vector<int>> AddSubgraph(int64_t index, const std::vector<int>& given, const std::string& prefix,
                                               int depth, bool runs_once) {
    HONE_RETURN_IF_ERROR(CheckNesting(depth));
    if (index < 0 || index >= LengthOf(file_.model->subgraphs()))
      return Invalid("the file is damaged: there is no subgraph ", index);
    const tfl::Subgraph& graph = *file_.model->subgraphs()->Get(index);
    HONE_RETURN_IF_ERROR(CheckNodeCount(std::ssize(file_.nodes) + LengthOf(graph.operators())));
    std::vector<int> numbers;
    for (int i = 0; i < LengthOf(graph.tensors()); ++i) {
      const tfl::Tensor& tensor = *graph.tensors()->Get(i);
      numbers.push_back(static_cast<int>(file_.values.size()));
      file_.values.push_back(
          {&tensor, &graph,
           prefix + (LengthOf(tensor.name()) > 0 ? tensor.name()->str() : absl::StrCat("tensor_", i))});
      HONE_RETURN_IF_ERROR(Spend(file_.values.back().name.size()));
    }
    HONE_ASSIGN_OR_RETURN(const std::vector<int> inputs, Values(graph.inputs(), numbers));
    if (depth == 0) {
      file_.inputs = inputs;
    } else {
      if (given.size() != inputs.size())
        return Invalid("the file is damaged: subgraph ", index, " does not fit its call");
      for (size_t i = 0; i < inputs.size(); ++i) numbers[graph.inputs()->Get(i)] = given[i];
    }
    for (int i = 0; i < LengthOf(graph.operators()); ++i)
      HONE_RETURN_IF_ERROR(AddOperator(*graph.operators()->Get(i), numbers, depth, runs_once));
    return Values(graph.outputs(), numbers);
  }

 private:
  absl::Status Spend(size_t bytes) {
    allowance_ -= static_cast<int64_t>(bytes) + 1;
    return allowance_ >= 0 ? absl::OkStatus()
                           : Invalid("the file is damaged: its operators list more than it can hold");
  }

  absl::StatusOr<std::vector<int>> Values(const flatbuffers::Vector<int32_t>* indices, const std::vector<int>& numbers,
                                          bool may_be_absent = false) {
    HONE_RETURN_IF_ERROR(Spend(LengthOf(indices)));
    std::vector<int> values;
    for (const int64_t index : ToShape(indices)) {
      if (index < (may_be_absent ? -1 : 0) || index >= std::ssize(numbers) ||
          (index >= 0 && numbers[index] < 0 && !may_be_absent))
        return Invalid("the file is damaged: there is no tensor ", index);
      values.push_back(index < 0 ? -1 : numbers[index]);
    }
    return values;
  }

  absl::StatusOr<std::string> TypeOf(const tfl::Operator& file) const {
    if (file.code_index() >= LengthOf(file_.model->codes()))
      return Invalid("the file is damaged: operator ", file_.nodes.size(), " has no code");
    const tfl::OperatorCode& code = *file_.model->codes()->Get(file.code_index());
    const std::string name = TfliteOperatorName(std::max<int>(code.small_code(), code.code()));
    return name == "CUSTOM" && code.custom_name() != nullptr ? Printable(code.custom_name()->str()) : name;
  }

  absl::Status AddOperator(const tfl::Operator& file, const std::vector<int>& numbers, int depth, bool runs_once) {
    // The verifier has passed over tables of options that it does not know.
    const auto* options = static_cast<const flatbuffers::Table*>(file.options());
    if (options != nullptr && !(options->VerifyTableStart(verifier_) && verifier_.EndTable())) return Damaged();
    FileNode node;
    HONE_ASSIGN_OR_RETURN(node.origin.type, TypeOf(file));
    HONE_ASSIGN_OR_RETURN(node.inputs, Values(file.inputs(), numbers, /*may_be_absent=*/true));
    HONE_ASSIGN_OR_RETURN(node.outputs, Values(file.outputs(), numbers));
    HONE_ASSIGN_OR_RETURN(const std::vector<int> intermediates,
                          Values(file.intermediates(), numbers, /*may_be_absent=*/true));
    node.origin.name = node.outputs.empty() ? absl::StrCat("operator_", file_.nodes.size())
                                            : Printable(file_.values[node.outputs[0]].name);
    HONE_RETURN_IF_ERROR(Spend(node.origin.name.size() + node.origin.type.size()));

    if (node.origin.type == "CALL_ONCE") {
      if (file.options_as_CallOnce() == nullptr) return Damaged();
      return AddSubgraph(file.options_as_CallOnce()->subgraph(), {}, "", depth + 1, /*runs_once=*/true).status();
    }
    if (node.origin.type == "STABLEHLO_COMPOSITE") {
      if (file.more_options_as_Composite() == nullptr) return Damaged();
      const int64_t subgraph = file.more_options_as_Composite()->subgraph();
      HONE_ASSIGN_OR_RETURN(node.inputs,
                            AddSubgraph(subgraph, node.inputs, node.origin.name + "/", depth + 1, runs_once));
    }
    file_.nodes.push_back(std::move(node));
    file_.operators.push_back({&file, intermediates, runs_once});
    return absl::OkStatus();
  }

  TfliteFile& file_;
  flatbuffers::Verifier& verifier_;
  int64_t allowance_;
};

}  // namespace

absl::StatusOr<TfliteFile> ReadTfliteFile(const std::string& bytes) {
  constexpr int kMaxDepth = 16;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), kMaxDepth,
                                 16 * kMaxNodes);
  if (!tfl::VerifyModelBuffer(verifier)) return Damaged();
  TfliteFile file = {bytes, tfl::GetModel(bytes.data())};
  if (LengthOf(file.model->subgraphs()) == 0) return Invalid("this TFLite file holds no graph");
  HONE_ASSIGN_OR_RETURN(file.outputs, Lister(file, verifier).AddSubgraph(0, {}, "", /*depth=*/0, /*runs_once=*/false));
  return file;
}

}  // namespace hone
