#include "src/model/import/tflite/file.h"

#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

absl::Status Damaged() {
  return Invalid("this TFLite file is truncated or damaged. Download or export the model again");
}

absl::StatusOr<Shape> SubgraphsRunBy(const tfl::Operator& file, const std::string& type) {
  if (type != "IF" && type != "WHILE") return Shape();
  if (const tfl::Branches* options = file.options_as_Branches(); options != nullptr && type == "IF")
    return Shape{options->then_subgraph(), options->else_subgraph()};
  if (const tfl::While* options = file.options_as_While(); options != nullptr && type == "WHILE")
    return Shape{options->condition_subgraph(), options->body_subgraph()};
  return Damaged();
}

std::map<int, std::string> NamesByValue(const flatbuffers::Vector<flatbuffers::Offset<tfl::NamedTensor>>* list) {
  std::map<int, std::string> names;
  for (int i = 0; i < LengthOf(list); ++i)
    names.emplace(static_cast<int>(list->Get(i)->tensor()), flatbuffers::GetString(list->Get(i)->name()));
  return names;
}

// Gives the number of its subgraph.
absl::StatusOr<int64_t> ChooseSignature(TfliteFile& file, const std::string& wanted) {
  const tfl::Signature* chosen = nullptr;
  for (int i = 0; i < LengthOf(file.model->signatures()); ++i) {
    const tfl::Signature& signature = *file.model->signatures()->Get(i);
    const std::string key = flatbuffers::GetString(signature.key());
    file.signatures.push_back(Printable(key));
    if (chosen == nullptr && (wanted.empty() ? signature.subgraph() == 0 : key == wanted)) chosen = &signature;
  }
  if (chosen == nullptr && wanted.empty()) return 0;
  if (chosen == nullptr) {
    return Invalid("the file has no signature '", Printable(wanted), "'. It has ",
                   file.signatures.empty() ? "none" : "'" + absl::StrJoin(file.signatures, "', '") + "'");
  }
  file.signed_inputs = NamesByValue(chosen->inputs());
  file.signed_outputs = NamesByValue(chosen->outputs());
  return chosen->subgraph();
}

class Lister {
 public:
  // Operators may all point at one long list or name, and composites at one long subgraph, which each would copy.
  Lister(TfliteFile& file, flatbuffers::Verifier& verifier)
      : file_(file), verifier_(verifier), allowance_(16 * std::ssize(file.bytes) + (1 << 24)) {}

  // Where a subgraph is listed.
  struct Place {
    std::vector<int>& nodes;  // Of the body that it is written into.
    int calls = 0;            // How many subgraphs lead to it,
    int bodies = 0;           // and how many of them are branches and loops.
    bool runs_once = false;
  };

  absl::StatusOr<FileBody> AddAsBody(int64_t index, const std::string& prefix, int calls, int bodies, bool runs_once) {
    std::vector<int> nodes;
    HONE_ASSIGN_OR_RETURN(FileBody body, AddSubgraph(index, std::nullopt, prefix, {nodes, calls, bodies, runs_once}));
    body.nodes = std::move(nodes);
    return body;
  }

 private:
  // `given` are the values that stand for its inputs, if it has none of its own. The result has no nodes.
  absl::StatusOr<FileBody> AddSubgraph(int64_t index, const std::optional<std::vector<int>>& given,
                                       const std::string& prefix, const Place& place) {
    HONE_RETURN_IF_ERROR(CheckNesting(place.calls));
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
    FileBody body;
    HONE_ASSIGN_OR_RETURN(body.inputs, Values(graph.inputs(), numbers));
    if (given && given->size() != body.inputs.size())
      return Invalid("the file is damaged: subgraph ", index, " does not fit its call");
    for (size_t i = 0; given && i < given->size(); ++i) numbers[graph.inputs()->Get(i)] = (*given)[i];
    for (int i = 0; i < LengthOf(graph.operators()); ++i)
      HONE_RETURN_IF_ERROR(AddOperator(*graph.operators()->Get(i), numbers, place));
    HONE_ASSIGN_OR_RETURN(body.outputs, Values(graph.outputs(), numbers));
    return body;
  }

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

  absl::Status AddOperator(const tfl::Operator& file, const std::vector<int>& numbers, const Place& place) {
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
      return AddSubgraph(file.options_as_CallOnce()->subgraph(), std::vector<int>(), "",
                         {place.nodes, place.calls + 1, place.bodies, /*runs_once=*/true})
          .status();
    }
    if (node.origin.type == "STABLEHLO_COMPOSITE") {
      if (file.more_options_as_Composite() == nullptr) return Damaged();
      const int64_t subgraph = file.more_options_as_Composite()->subgraph();
      HONE_ASSIGN_OR_RETURN(const FileBody definition,
                            AddSubgraph(subgraph, node.inputs, node.origin.name + "/",
                                        {place.nodes, place.calls + 1, place.bodies, place.runs_once}));
      node.inputs = definition.outputs;
    }
    TfliteOperator op = {&file, intermediates, place.runs_once};
    HONE_ASSIGN_OR_RETURN(const Shape subgraphs, SubgraphsRunBy(file, node.origin.type));
    for (const int64_t subgraph : subgraphs) {
      HONE_RETURN_IF_ERROR(CheckBodyNesting(place.bodies));
      HONE_ASSIGN_OR_RETURN(op.bodies.emplace_back(), AddAsBody(subgraph, node.origin.name + "/", place.calls + 1,
                                                                place.bodies + 1, place.runs_once));
    }
    place.nodes.push_back(static_cast<int>(file_.nodes.size()));
    file_.nodes.push_back(std::move(node));
    file_.operators.push_back(std::move(op));
    return absl::OkStatus();
  }

  TfliteFile& file_;
  flatbuffers::Verifier& verifier_;
  int64_t allowance_;
};

}  // namespace

absl::StatusOr<TfliteFile> ReadTfliteFile(const std::string& bytes, const std::string& signature) {
  constexpr int kMaxDepth = 16;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), kMaxDepth,
                                 16 * kMaxNodes);
  if (!tfl::VerifyModelBuffer(verifier)) return Damaged();
  TfliteFile file = {bytes, tfl::GetModel(bytes.data())};
  if (LengthOf(file.model->subgraphs()) == 0) return Invalid("this TFLite file holds no graph");
  HONE_ASSIGN_OR_RETURN(const int64_t subgraph, ChooseSignature(file, signature));
  HONE_ASSIGN_OR_RETURN(file.main,
                        Lister(file, verifier).AddAsBody(subgraph, "", /*calls=*/0, /*bodies=*/0, /*runs_once=*/false));
  return file;
}

}  // namespace hone
