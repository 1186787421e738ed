#include "provider/stand_in.h"

#include <algorithm>
#include <cstring>

#include "provider/system.h"

namespace hone::provider {

StandIn::StandIn(const std::string& model, const Constants& constants, int threads) {
  const TemporaryFolder folder;
  WriteWithConstants(model, constants, folder.path());
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");  // The host's own threads need the cores next.
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);            // The host's session reports the errors.
  session_ = Ort::Session(environment_, (folder.path() / kModelFile).c_str(), options);
}

void StandIn::Run(Ort::KernelContext context, const std::vector<std::string>& input_names,
                  const std::vector<std::string>& output_names) {
  const std::vector<std::string> taken = session_.GetInputNames();
  std::vector<const char*> fed;
  std::vector<const OrtValue*> inputs;
  for (const std::string& name : taken) {
    fed.push_back(name.c_str());
    inputs.push_back(context.GetInput(std::ranges::find(input_names, name) - input_names.begin()));
  }
  std::vector<const char*> wanted(output_names.size());
  std::ranges::transform(output_names, wanted.begin(), &std::string::c_str);
  std::vector<OrtValue*> made(wanted.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, fed.data(), inputs.data(), inputs.size(), wanted.data(),
                                      wanted.size(), made.data()));
  const std::vector<Ort::Value> results(made.begin(), made.end());
  for (size_t i = 0; i < results.size(); ++i) {
    Ort::UnownedValue target = context.GetOutput(i, results[i].GetTensorTypeAndShapeInfo().GetShape());
    if (const size_t bytes = results[i].GetTensorSizeInBytes(); bytes > 0)
      std::memcpy(target.GetTensorMutableRawData(), results[i].GetTensorRawData(), bytes);
  }
}

}  // namespace hone::provider
