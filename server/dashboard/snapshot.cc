#include "server/dashboard/snapshot.h"

#include <zlib.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "nlohmann/json.hpp"

namespace hone::dashboard {
namespace {

// As web/api.js has it.
constexpr int64_t kPageSize = 50;
// Of each task, the newest. They bound the size of the file.
constexpr int64_t kMostTrials = 1000;

absl::StatusOr<std::string> Deflate(const std::string& text) {
  uLongf size = compressBound(text.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(text.data()),
               text.size()) != Z_OK)
    return absl::ResourceExhaustedError("there is not enough memory to compress the report");
  packed.resize(size);
  return packed;
}

class Collector {
 public:
  explicit Collector(const Source& source) : api_(source) {}

  absl::StatusOr<nlohmann::json> Run() {
    HONE_RETURN_IF_ERROR(Add("farm", {{"offset", "0"}}).status());
    HONE_RETURN_IF_ERROR(Add("overview.csv", {}).status());
    HONE_ASSIGN_OR_RETURN(const nlohmann::json loads, AddJson("capacity", {}));
    for (const nlohmann::json& model : loads["models"]) {
      for (const char* route : {"capacity", "capacity.csv"})
        HONE_RETURN_IF_ERROR(Add(route, {{"id", model["id"].dump()}}).status());
    }
    for (int64_t offset = 0, total = 1; offset < total; offset += kPageSize) {
      HONE_ASSIGN_OR_RETURN(const nlohmann::json overview, AddJson("overview", {{"offset", absl::StrCat(offset)}}));
      total = overview["total"];
      for (const nlohmann::json& model : overview["models"]) {
        for (const nlohmann::json& result : model["results"])
          HONE_RETURN_IF_ERROR(
              AddModel({{"id", model["id"].dump()}, {"cpu", result["cpu"]}, {"threads", result["threads"].dump()}}));
      }
    }
    return std::move(answers_);
  }

 private:
  // Base64 has no character that could end a script element.
  static std::string NameOf(const std::string& route, const Query& query) {
    return absl::Base64Escape(route + "?" + absl::StrJoin(query, "&", absl::PairFormatter("=")));
  }

  absl::Status Keep(const std::string& route, const Query& query, const std::string& body) {
    HONE_ASSIGN_OR_RETURN(const std::string packed, Deflate(body));
    answers_[NameOf(route, query)] = absl::Base64Escape(packed);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Add(const std::string& route, const Query& query) {
    HONE_ASSIGN_OR_RETURN(Document document, api_.Answer(route, query));
    HONE_RETURN_IF_ERROR(Keep(route, query, document.body));
    return std::move(document.body);
  }

  absl::StatusOr<nlohmann::json> AddJson(const std::string& route, const Query& query) {
    HONE_ASSIGN_OR_RETURN(const std::string text, Add(route, query));
    return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  }

  absl::Status AddModel(Query subject) {
    for (const char* route : {"layers.csv", "lock"}) HONE_RETURN_IF_ERROR(Add(route, subject).status());
    HONE_ASSIGN_OR_RETURN(const nlohmann::json model, AddJson("model", subject));
    for (const nlohmann::json& task : model["tasks"]) {
      subject["id"] = task["id"].dump();
      if (!answers_.contains(NameOf("task", subject))) HONE_RETURN_IF_ERROR(AddTask(subject));
    }
    return absl::OkStatus();
  }

  absl::Status AddTask(const Query& subject) {
    const auto with = [&](const char* name, int64_t value) {
      Query query = subject;
      query[name] = absl::StrCat(value);
      return query;
    };
    HONE_ASSIGN_OR_RETURN(const nlohmann::json task, AddJson("task", subject));
    for (int64_t offset = 0; offset < std::clamp<int64_t>(task["trial_count"], 1, kMostTrials); offset += kPageSize)
      HONE_RETURN_IF_ERROR(Add("trials", with("offset", offset)).status());
    HONE_RETURN_IF_ERROR(Add("trials.csv", with("limit", kMostTrials)).status());
    // A CPU that this hone does not know has no code, and the rest of the report is still of use.
    const absl::StatusOr<Document> assembly = api_.Answer("assembly", subject);
    return Keep("assembly", subject, assembly.ok() ? assembly->body : std::string(assembly.status().message()));
  }

  Api api_;
  nlohmann::json answers_ = nlohmann::json::object();
};

}  // namespace

absl::StatusOr<std::string> Snapshot(const Source& source) {
  HONE_ASSIGN_OR_RETURN(const nlohmann::json answers, Collector(source).Run());
  return nlohmann::json{
      {"created", absl::ToUnixSeconds(absl::Now())}, {"most_trials", kMostTrials}, {"answers", answers}}
      .dump();
}

}  // namespace hone::dashboard
