// What onnxruntime finds when the library is registered: a factory, which offers hone for the CPU.
#include <span>

#include "provider/options.h"
#include "provider/provider.h"

namespace hone::provider {
namespace {

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "hone"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return HONE_VERSION; };
    GetSupportedDevices = OfferCpu;
    CreateEp = MakeProvider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    // Tensors stay in onnxruntime's own memory.
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  static OrtStatus* OfferCpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t device_count,
                             OrtEpDevice** offers, size_t most_offers, size_t* offer_count) noexcept {
    *offer_count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, device_count)) {
      if (most_offers == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
      *offer_count = 1;
      return Ort::GetApi().GetEpApi()->CreateEpDevice(self, device, nullptr, nullptr, offers);
    }
    return nullptr;
  }

  static OrtStatus* MakeProvider(OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                                 size_t, const OrtSessionOptions* options, const OrtLogger* session_logger,
                                 OrtEp** provider) noexcept {
    return StatusOf([&] {
      const Ort::Logger logger(session_logger);
      *provider = new Provider({static_cast<Factory*>(self)->ProgramNow(), FlagsFromOptions(options, logger)}, logger);
    });
  }

  // The variable may be set after the library has been registered.
  std::filesystem::path ProgramNow() const {
    const char* named = std::getenv("HONE_EXECUTABLE");
    return named != nullptr && *named != '\0' ? named : own_program;
  }

  std::filesystem::path own_program = FindProgram();
};

}  // namespace
}  // namespace hone::provider

extern "C" OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*, OrtEpFactory** factories,
                                        size_t most_factories, size_t* factory_count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_FAIL, "hone's provider needs onnxruntime 1.24 or later");
  Ort::InitApi(api);
  *factory_count = 0;
  return hone::provider::StatusOf([&] {
    if (most_factories > 0) factories[(*factory_count)++] = new hone::provider::Factory;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<hone::provider::Factory*>(factory);
  return nullptr;
}
