#include "provider/compiler.h"

#include <dlfcn.h>
#include <sys/socket.h>

#include <array>
#include <sstream>

#include "nlohmann/json.hpp"
#include "provider/graph_writer.h"

namespace hone::provider {
namespace {

using Json = nlohmann::json;

struct Answer {
  Json json;
  File libraries;  // A socket with a message for each part: its ONNX file, its library, and any weights.
};

// Logs the notices, and gives the error's message if there is one.
std::string FollowEvents(const File& events, const Ort::Logger& logger) {
  std::string error;
  std::istringstream lines(events.Contents());
  for (std::string line; std::getline(lines, line) && !lines.eof();) {  // A kill may cut the last one short.
    const Json event = Json::parse(line);
    if (event.at("event") == "notice") Log(logger, ORT_LOGGING_LEVEL_WARNING, event.at("message"));
    if (event.at("event") == "error") error = event.at("message");
  }
  return error;
}

Answer AskProgram(std::vector<std::string> command, const Ort::Logger& logger) {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  Answer answer = {.libraries = File(ends[0], "cannot make a socket")};
  const File sending_end(ends[1], "cannot make a socket");
  const File input = File::InMemory();
  const File output = File::InMemory();
  const File errors = File::InMemory();
  const File events = File::InMemory();
  command.insert(command.end(), {"--json", "--send-to=4"});
  const std::string ending =
      RunProgram(std::move(command), "HONE_EVENTS_FD=3", {&input, &output, &errors, &events, &sending_end});
  if (const std::string error = FollowEvents(events, logger); !error.empty()) throw std::runtime_error(error);
  answer.json = Json::parse(output.Contents(), nullptr, /*allow_exceptions=*/false);
  if (!ending.empty() || answer.json.is_discarded())
    throw std::runtime_error("the hone program " + (ending.empty() ? "gave no answer" : ending) + " " +
                             errors.Contents());
  return answer;
}

}  // namespace

std::filesystem::path FindProgram() {
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&FindProgram), &self);
  const std::filesystem::path folder = std::filesystem::canonical(self.dli_fname).parent_path();
  return std::filesystem::is_regular_file(folder / "hone") ? folder / "hone" : folder.parent_path() / "bin/hone";
}

BuiltParts Compiler::Build(const std::filesystem::path& folder, const Ort::Logger& logger) const {
  std::vector<std::string> command = {program, "internal-open", folder / kModelFile, "--in-parts", "--open=all"};
  command.insert(command.end(), flags.begin(), flags.end());
  const Answer answer = AskProgram(std::move(command), logger);
  BuiltParts built = {.refusals = answer.json.at("refusals")};
  for (const Json& facts : answer.json.at("parts")) {
    const std::vector<File> files = ReceiveFiles(answer.libraries);
    auto library = std::make_unique<Library>(files.at(1), files.size() > 2 ? &files[2] : nullptr);
    built.parts.push_back({facts.at("nodes"), files[0].Contents(),
                           std::make_unique<Runner>(std::move(library), facts.at("held")), answer.json.at("threads")});
  }
  return built;
}

}  // namespace hone::provider
