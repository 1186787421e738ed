#include "src/model/import/parts/split.h"

#include <ranges>

#include "src/base/text.h"
#include "src/model/import/onnx/file.h"
#include "src/model/import/onnx/functions.h"
#include "src/model/import/parts/host_values.h"

namespace hone {
namespace {

// Each wave reads what is left of the model.
constexpr int kMostWaves = 3 * kMaxParts;
// A part with less of both would not repay its build. The host spends about a microsecond on any node.
constexpr int64_t kLeastMacs = 10'000;
constexpr size_t kLeastNodes = 16;

// Later parts get ranges in any case, since their sizes are formulas.
GivenSizes WithRangesForLists(GivenSizes sizes) {
  const auto cover = [](AxisSizes& axis) { axis = {{axis.front().least, axis.back().most}}; };
  for (auto& [name, axis] : sizes.dims) cover(axis);
  for (auto& [name, shape] : sizes.shapes) std::ranges::for_each(shape, cover);
  return sizes;
}

class Splitter {
 public:
  Splitter(OnnxFlow flow, std::filesystem::path path, const SplitOptions& options, int64_t node_count)
      : flow_(std::move(flow)), path_(std::move(path)), options_(options), split_{.node_count = node_count} {}

  absl::StatusOr<SplitModel> Run() {
    for (int wave = 0; wave < kMostWaves && split_.parts.size() < kMaxParts; ++wave) {
      std::set<int> waiting;
      for (const int node : flow_.order()) {
        if (!flow_.floats(node) && !placed_.contains(node)) waiting.insert(node);
      }
      if (waiting.empty()) break;
      const size_t settled = placed_.size() + refused_.size();
      if (const absl::Status status = AddWave(wave, waiting); !status.ok()) {
        if (wave == 0) return status;
        split_.refusals.push_back(absl::StrCat("the rest of the model: ", status.message()));
        break;
      }
      PlaceOnHost();
      if (placed_.size() + refused_.size() == settled) break;
    }
    split_.guesses = host_values_.guesses();
    return std::move(split_);
  }

 private:
  // The first wave has the inputs that the user's sizes speak of.
  PartFile FileToSurvey(int wave, const std::vector<int>& nodes) const {
    PartFile file = WritePart(flow_, nodes, {}, known_);
    const onnx::GraphProto& whole = flow_.model().graph();
    *file.model.mutable_graph()->mutable_output() = whole.output();
    if (wave > 0) return file;
    file.sizes = WithRangesForLists(options_.sizes);
    for (int input = 0; input < whole.input_size(); ++input) {
      const int value = flow_.listing().main.inputs[input];
      const onnx::TypeProto::Tensor& type = whole.input(input).type().tensor_type();
      const bool has_rank = type.has_shape() && type.shape().dim_size() <= kMaxRank;
      if (value >= 0 && !flow_.is_initializer(value) && has_rank && IsTypeOfPorts(type.elem_type()))
        *file.model.mutable_graph()->add_input() = whole.input(input);
    }
    return file;
  }

  absl::Status AddWave(int wave, const std::set<int>& waiting) {
    const std::vector<int> nodes = flow_.WithFloating(waiting);
    const PartFile file = FileToSurvey(wave, nodes);
    HONE_ASSIGN_OR_RETURN(const Survey survey, SurveyOnnx(file.model, path_, file.sizes, absl::StrCat("wave", wave)));
    if (wave == 0) Learn(flow_.listing().main.inputs, survey);

    std::set<int> members;
    std::map<int, int64_t> macs;
    for (size_t place = 0; place < nodes.size(); ++place) {
      const int node = nodes[place];
      const NodeFacts& facts = survey.nodes[place];
      macs[node] = facts.macs;
      if (facts.runs && !flow_.floats(node) && !refused_.contains(node)) members.insert(node);
      if (facts.refusal.empty() || !HasItsSources(node, members)) continue;
      const auto is_unknown = [&](int value) {
        return !known_.contains(value) && !members.contains(flow_.maker(value));
      };
      const auto unknown = std::ranges::find_if(flow_.sources(node), is_unknown);
      Refuse(node, unknown == flow_.sources(node).end() ? facts.refusal
                                                        : absl::StrCat("'", Printable(flow_.name(*unknown)),
                                                                       "' is no tensor of numbers with a known rank"));
    }
    flow_.Anchor(refused_);
    while (DropUnfit(members, survey)) {
    }
    for (const int node : members) {
      placed_.insert(node);
      Learn(flow_.node(node).outputs, survey);
    }
    const bool has_layers = std::ranges::any_of(members, [&](int node) { return macs[node] >= kLeastMacs; });
    if (has_layers || members.size() >= kLeastNodes || options_.takes_scraps) AddPart(members);
    return absl::OkStatus();
  }

  void Learn(const std::vector<int>& values, const Survey& survey) {
    for (const int value : values) {
      if (value >= 0 && survey.values.contains(flow_.name(value))) known_[value] = survey.values.at(flow_.name(value));
    }
  }

  void Refuse(int node, const std::string& cause) {
    if (refused_.insert(node).second) split_.refusals.push_back(flow_.node(node).origin.Describe() + ": " + cause);
  }

  bool HasItsSources(int node, const std::set<int>& members) const {
    return std::ranges::all_of(flow_.sources(node), [&](int value) {
      return flow_.maker(value) < 0 || placed_.contains(flow_.maker(value)) || members.contains(flow_.maker(value));
    });
  }

  bool IsNeededOutside(int value, const std::set<int>& members) const {
    const auto is_outside = [&](int reader) {
      if (!flow_.floats(reader)) return !members.contains(reader);
      return IsNeededOutside(flow_.node(reader).outputs[0], members);
    };
    return value >= 0 && (flow_.is_output(value) || std::ranges::any_of(flow_.readers(value), is_outside));
  }

  // Takes out the members that lack a source, or that would have to hand on what a library cannot, such as a sequence.
  // Gives whether there were any.
  bool DropUnfit(std::set<int>& members, const Survey& survey) {
    const size_t before = members.size();
    const auto is_stuck = [&](int value) {
      return IsNeededOutside(value, members) && !survey.values.contains(flow_.name(value));
    };
    for (const int node : flow_.order()) {
      if (!members.contains(node)) continue;
      const bool has_sources = HasItsSources(node, members);
      if (has_sources && std::ranges::any_of(flow_.node(node).outputs, is_stuck))
        Refuse(node, "onnxruntime needs a result of it that hone cannot hand over");
      if (!has_sources || refused_.contains(node)) members.erase(node);
    }
    return members.size() < before;
  }

  // Whether it ends a quantized group whose operator is the host's, which has fused kernels only for whole groups.
  bool EndsGroupOfHost(int node) const {
    const std::vector<int>& inputs = flow_.node(node).inputs;
    if (inputs.empty() || inputs[0] < 0 || !groups_of_host_.contains(flow_.maker(inputs[0]))) return false;
    const std::string& type = flow_.proto(node).op_type();
    return IsQuantize(flow_.proto(node)) || type == "Relu" || type == "Clip";
  }

  bool ReadsDequantized(int node) const {
    return std::ranges::any_of(flow_.node(node).inputs, [&](int value) {
      return value >= 0 && flow_.maker(value) >= 0 && IsDequantize(flow_.proto(flow_.maker(value)));
    });
  }

  void PlaceOnHost() {
    for (const int node : flow_.order()) {
      if (flow_.floats(node) || placed_.contains(node) || !HasItsSources(node, {})) continue;
      const bool reads_known =
          std::ranges::all_of(flow_.sources(node), [&](int value) { return known_.contains(value); });
      const bool ends_group = EndsGroupOfHost(node);
      if (!refused_.contains(node) && reads_known && !ends_group) continue;
      placed_.insert(node);
      if ((ends_group || ReadsDequantized(node)) && !IsQuantize(flow_.proto(node))) groups_of_host_.insert(node);
      host_values_.Describe(node);
    }
  }

  void AddPart(const std::set<int>& members) {
    const std::vector<int> nodes = flow_.WithFloating(members);
    std::set<int> taken = members;
    const auto is_left_to_read = [&](int value) {
      const auto is_taken = [&](int reader) { return taken.contains(reader); };
      return value >= 0 && (flow_.is_output(value) || !std::ranges::all_of(flow_.readers(value), is_taken));
    };
    // The host keeps a floating node that others read too.
    for (const int node : std::views::reverse(nodes)) {
      if (std::ranges::none_of(flow_.node(node).outputs, is_left_to_read)) taken.insert(node);
    }
    std::vector<int> outputs;
    for (const int node : members)
      std::ranges::copy_if(flow_.node(node).outputs, std::back_inserter(outputs), is_left_to_read);
    if (outputs.empty()) return;

    const PartFile file = WritePart(flow_, nodes, outputs, known_);
    ModelPart& part = split_.parts.emplace_back(ModelPart{file.model.SerializeAsString(), file.sizes});
    for (int place = 0; place < split_.node_count; ++place) {
      if (taken.contains(flow_.listing().main.nodes[place])) part.nodes.push_back(place);
    }
  }

  OnnxFlow flow_;
  std::filesystem::path path_;
  const SplitOptions& options_;
  SplitModel split_;
  KnownValues known_;
  HostValues host_values_{flow_, known_, options_.is_as_saved};
  std::set<int> placed_;  // In a part or with the host.
  std::set<int> refused_;
  std::set<int> groups_of_host_;  // The host's nodes whose results are yet to be quantized.
};

}  // namespace

absl::StatusOr<SplitModel> SplitOnnx(const std::string& bytes, const std::filesystem::path& path,
                                     const SplitOptions& options) {
  onnx::ModelProto model;
  HONE_RETURN_IF_ERROR(ParseOnnxFile(bytes, model));
  HONE_RETURN_IF_ERROR(InlineFunctions(model));
  const int64_t node_count = model.graph().node_size();
  if (options.is_as_saved) DuplicateDequantizing(*model.mutable_graph());
  // onnxruntime would have folded those. If it has not, a part may read only what the nodes that it takes over read.
  HONE_ASSIGN_OR_RETURN(OnnxFlow flow, OnnxFlow::Of(model, /*shares_constants=*/options.is_as_saved));
  return Splitter(std::move(flow), path, options, node_count).Run();
}

}  // namespace hone
