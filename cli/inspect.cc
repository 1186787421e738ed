#include "cli/driver/inspect.h"

#include "absl/strings/str_join.h"
#include "cli/console.h"
#include "cli/driver/listing.h"
#include "cli/options.h"
#include "cli/task_json.h"
#include "nlohmann/json.hpp"
#include "src/base/arithmetic.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

std::vector<std::optional<Size>> ShapeOf(const driver::Inspection& model, SizedModel::Side side, const Port& port) {
  return model.sized.ShapeOfPort(side, &port - (model.graph.*side).data());
}

// An open size is the name of its axis, or a formula of such names, or null if it follows no one formula.
Json ShapeJson(const std::vector<std::optional<Size>>& shape) {
  Json list = Json::array();
  for (const std::optional<Size>& size : shape)
    list.push_back(!size ? Json() : size->known() ? Json(size->known_value()) : Json(ToString(*size)));
  return list;
}

Json AxesJson(const std::vector<OpenAxis>& axes) {
  Json list = Json::array();
  for (const OpenAxis& axis : axes) list.push_back({{"name", axis.name}, {"sizes", SizesText(axis.sizes)}});
  return list;
}

Json PortsJson(const driver::Inspection& model, SizedModel::Side side) {
  Json list = Json::array();
  for (const Port& port : model.graph.*side) {
    Json entry = {{"name", port.name}, {"type", nullptr}, {"shape", nullptr}};
    if (!port.alias.empty()) entry["alias"] = port.alias;
    if (port.tensor >= 0) {
      entry.update(
          {{"type", Name(model.graph.type(port.tensor).dtype)}, {"shape", ShapeJson(ShapeOf(model, side, port))}});
    }
    if (port.quantization && port.quantization->per_tensor()) {
      entry.update({{"scale", port.quantization->scale()}, {"zero_point", port.quantization->zero_point()}});
    }
    list.push_back(entry);
  }
  return list;
}

Json NodesJson(const Graph& graph, std::string Origin::* reason) {
  Json list = Json::array();
  for (const Origin& origin : graph.origins) {
    if (!(origin.*reason).empty())
      list.push_back({{"name", origin.name}, {"type", origin.type}, {"reason", origin.*reason}});
  }
  return list;
}

Json FindingsJson(const Graph& graph, std::string Origin::* reason) {
  Json list = Json::array();
  for (const Finding& finding : GroupFindings(graph, reason))
    list.push_back({{"type", finding.type}, {"reason", finding.reason}, {"nodes", finding.nodes}});
  return list;
}

// Whether it holds or computes any values in 8 or 16 bits.
bool IsQuantized(const Graph& graph) {
  return std::ranges::any_of(graph.tensors, [](const Tensor& tensor) {
    const DType dtype = tensor.type.dtype;
    const bool is_input = tensor.producer < 0 && !tensor.constant;
    return !is_input && (IsByte(dtype) || dtype == DType::kInt16 || dtype == DType::kUInt16);
  });
}

double ShareOfMacs(const TaskUses& uses, const driver::Inspection& model) {
  return Ratio(Macs(uses.task) * uses.count(), model.task_macs);
}

// Null for a file that onnxruntime does not read.
Json ProviderJson(const driver::Inspection& model) {
  if (model.format != "ONNX") return {};
  if (CheckAllSupported(model.graph).ok()) return {{"parts", 1}, {"share", 1.0}};
  const ImportedParts& parts = model.parts;
  return {{"parts", parts.models.size()}, {"share", Ratio(parts.nodes, std::max<int64_t>(parts.all_nodes, 1))}};
}

Json InspectionJson(const driver::Inspection& model) {
  const Graph& graph = model.graph;
  Json tasks = Json::array();
  for (const TaskUses& uses : model.tasks) {
    tasks.push_back(TaskJson(uses.task, uses.count()));
    tasks.back().update({{"share", ShareOfMacs(uses, model)}, {"layers", uses.layers}});
  }
  return {{"builds", CheckAllSupported(graph).ok()},
          {"blockers", FindingsJson(graph, &Origin::unsupported)},
          {"provider", ProviderJson(model)},
          {"quantized", IsQuantized(graph)},
          {"state_bytes", StateBytes(graph)},
          {"format", model.format},
          {"sha256", model.sha256},
          {"cpu", model.target.name},
          {"isa", model.target.isa->name},
          {"axes", AxesJson(model.sized.axes)},
          {"inputs", PortsJson(model, &Graph::inputs)},
          {"outputs", PortsJson(model, &Graph::outputs)},
          {"macs", model.macs},
          {"tasks", tasks},
          {"float_nodes", NodesJson(graph, &Origin::float_reason)},
          {"untuned_nodes", NodesJson(graph, &Origin::untuned_reason)},
          {"unsupported_nodes", NodesJson(graph, &Origin::unsupported)}};
}

std::string DescribeQuantization(const std::optional<Quantization>& quantization) {
  if (!quantization) return "";
  if (!quantization->per_tensor()) return "per channel";
  return absl::StrCat("scale ", quantization->scale(), ", zero point ", quantization->zero_point());
}

std::string DescribeType(const driver::Inspection& model, SizedModel::Side side, const Port& port) {
  if (port.tensor < 0) return "unknown";
  const TensorType& type = model.graph.type(port.tensor);
  if (!model.graph.sizes.has_symbols() || type.rank() == 0) return ToString(type);
  std::vector<std::string> sizes;
  for (const std::optional<Size>& size : ShapeOf(model, side, port)) sizes.push_back(size ? ToString(*size) : "?");
  return absl::StrCat(Name(type.dtype), " ", absl::StrJoin(sizes, " x "));
}

void AddPorts(const char* kind, const driver::Inspection& model, SizedModel::Side side, Table& table) {
  for (const Port& port : model.graph.*side) {
    const std::string type = DescribeType(model, side, port);
    table.AddRow({kind, port.alias.empty() ? port.name : absl::StrCat(port.name, " or ", port.alias), type,
                  DescribeQuantization(port.quantization)});
  }
}

void PrintNodes(const char* heading, const Graph& graph, std::string Origin::* reason) {
  Table table({heading, "Type", "Reason"});
  for (const Finding& finding : GroupFindings(graph, reason))
    table.AddRow({finding.FirstNodes(), finding.type, finding.reason});
  if (table.has_rows()) Print("\n" + table.ToString());
}

void PrintInspection(const driver::Inspection& model) {
  const Graph& graph = model.graph;
  const absl::Status supported = CheckAllSupported(graph);
  Print(supported.ok() ? "The model builds.\n"
                       : absl::StrCat("The model does not build: ", supported.message(), "\n\n"));
  if (const ImportedParts& parts = model.parts; !parts.models.empty()) {
    Print(absl::StrCat("As onnxruntime's provider, hone runs ", Percent(Ratio(parts.nodes, parts.all_nodes)),
                       " of the nodes, ", parts.nodes, " of ", parts.all_nodes, ", in ",
                       Count(std::ssize(parts.models), "part"), ". The tasks below are theirs.\n\n"));
  }
  Print(absl::StrCat(
      model.format, " model with ", Count(std::ssize(graph.origins), "node"), ": ",
      Count(std::ssize(model.tasks), "tunable task"), ", ", WithPrefix(static_cast<double>(model.macs)), "MACs",
      model.sized.axes.empty() ? "" : " with " + DescribeSizes(model.sized.axes, model.sized.usual_sizes), "\n\n"));
  Table ports({"", "Name", "Type", "Quantization"});
  AddPorts("input", model, &Graph::inputs, ports);
  AddPorts("output", model, &Graph::outputs, ports);
  for (const OpenAxis& axis : model.sized.axes) ports.AddRow({"axis", axis.name, SizesText(axis.sizes), ""});
  if (StateBytes(graph) > 0) ports.AddRow({"state", "", Count(StateBytes(graph), "byte"), ""});
  Print(ports.ToString());

  Table tasks({"Task", ">Uses", ">MACs each", ">Share"});
  for (const TaskUses& uses : model.tasks) {
    tasks.AddRow(
        {uses.key, absl::StrCat(uses.count()), absl::StrCat(Macs(uses.task)), Percent(ShareOfMacs(uses, model))});
  }
  if (tasks.has_rows()) Print("\n" + tasks.ToString());

  PrintNodes("Float nodes", graph, &Origin::float_reason);
  PrintNodes("Untuned nodes", graph, &Origin::untuned_reason);
}

absl::Status PrintListing(const Flags& flags) {
  const driver::ListingOptions options = {.model = ModelFileFrom(flags),
                                          .compile = CompileOptionsFrom(flags),
                                          .task = flags.task,
                                          .listing = flags.emit == "llvm" ? Listing::kLlvmIr : Listing::kAssembly};
  HONE_ASSIGN_OR_RETURN(const driver::TaskListing listing, driver::ListTask(options, PrintNotices()));
  if (flags.json) {
    PrintJson({{"cpu", listing.cpu},
               {"kernel", listing.call.kernel},
               {"algorithm", listing.call.algorithm},
               {"code", listing.code}});
  } else {
    Print(listing.code);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Inspect(const Flags& flags) {
  if (flags.emit) return PrintListing(flags);
  const driver::InspectOptions options = {.model = ModelFileFrom(flags), .cpus = flags.cpus};
  HONE_ASSIGN_OR_RETURN(const driver::Inspection model, driver::Inspect(options, PrintNotices()));
  if (flags.json) {
    PrintJson(InspectionJson(model));
    return absl::OkStatus();
  }
  PrintInspection(model);
  if (flags.graph) Print("\n" + ToString(model.graph));
  return absl::OkStatus();
}

}  // namespace hone::cli
