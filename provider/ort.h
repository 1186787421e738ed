// onnxruntime's C++ interface. The provider links nothing of onnxruntime, which hands it a table of functions.
//
// It lives in other programs, so it links no Abseil either. That interface reports errors as exceptions, and so does
// the provider, up to the functions that onnxruntime calls.
#pragma once

#define ORT_API_MANUAL_INIT
#include "onnxruntime_cxx_api.h"

namespace hone::provider {

inline constexpr const char* kProviderName = "HoneExecutionProvider";

// Does the work, and gives what it throws as a status.
template <typename Work>
OrtStatus* StatusOf(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

inline void Log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored = logger.LogMessage(level, "hone", 0, kProviderName, ("hone: " + message).c_str());
}

}  // namespace hone::provider
