#include "tests/support/emulation.h"

#include <map>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "src/kernels/codegen/module.h"
#include "tests/support/tile_emulation.h"
#include "tests/support/vector_emulation.h"

namespace hone {
namespace {

Emulation* current = nullptr;

uint32_t ReportFeatures() { return Emulation::kAllFeatures; }

bool AnswerRequestForTiles() {
  ++current->requests;
  return current->grants_tiles;
}

template <typename Function>
uint64_t AddressOf(Function* function) {
  return reinterpret_cast<uint64_t>(function);
}

// Turns calls of the named functions into calls of functions of this program, which take the same arguments.
void Redirect(llvm::Function& caller, const std::map<llvm::StringRef, uint64_t>& addresses) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(caller))) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr || call->getCalledFunction() == nullptr) continue;
    const auto address = addresses.find(call->getCalledFunction()->getName());
    if (address == addresses.end()) continue;
    llvm::IRBuilder<> ir(call);
    const std::vector<llvm::Value*> arguments(call->arg_begin(), call->arg_end());
    llvm::CallInst* replacement = ir.CreateCall(
        call->getFunctionType(), ir.CreateIntToPtr(ir.getInt64(address->second), ir.getPtrTy()), arguments);
    for (unsigned i = 0; i < arguments.size(); ++i) {
      if (arguments[i]->getType()->isIntegerTy(8)) replacement->addParamAttr(i, llvm::Attribute::ZExt);
    }
    call->replaceAllUsesWith(replacement);
    call->eraseFromParent();
  }
}

bool HostLacksVectorsOf(llvm::StringRef features) {
  const auto lacks = [&](const char* name, runtime::Feature bit) {
    return features.contains(name) && (current->host_features & bit) == 0;
  };
  return lacks("+avx512f", runtime::kAvx512) || lacks("+avx512vnni", runtime::kAvx512Vnni) ||
         lacks("+avx512vbmi", runtime::kAvx512Vbmi) || lacks("+avxvnni", runtime::kAvxVnni);
}

void Rewrite(llvm::Module& module) {
  for (llvm::Function& function : module) {
    Redirect(function, {{"hone_cpu_features", AddressOf(ReportFeatures)},
                        {"hone_request_tiles", AddressOf(AnswerRequestForTiles)}});
    if (!current->host_has_tiles) {
      Redirect(function, {{"llvm.x86.ldtilecfg", AddressOf(emulated::Configure)},
                          {"llvm.x86.tilerelease", AddressOf(emulated::Release)},
                          {"llvm.x86.tileloadd64", AddressOf(emulated::Load)},
                          {"llvm.x86.tileloaddt164", AddressOf(emulated::Load)},
                          {"llvm.x86.tilestored64", AddressOf(emulated::Store)},
                          {"llvm.x86.tilezero", AddressOf(emulated::Zero)},
                          {"llvm.x86.tdpbssd", AddressOf(emulated::MultiplySigned)},
                          {"llvm.x86.tdpbusd", AddressOf(emulated::Multiply)}});
    }
    const llvm::StringRef features = function.getFnAttribute("target-features").getValueAsString();
    if (!HostLacksVectorsOf(features)) continue;
    LowerToAvx2(function);
    function.addFnAttr("target-features",
                       features.contains("+amx") ? "+avx2,+fma,+f16c,+amx-tile,+amx-int8" : "+avx2,+fma,+f16c");
  }
}

}  // namespace

bool CanEmulate(const Target& target) {
  return target.architecture() == Architecture::kX86 && HostRuns(MakeTarget("", Architecture::kX86, runtime::kAvx2));
}

Emulation::Emulation(uint32_t host_features, bool host_has_tiles)
    : host_features(host_features), host_has_tiles(host_has_tiles) {
  HONE_CHECK(current == nullptr);
  current = this;
  Module::RewriteAllWith(Rewrite);
}

Emulation::~Emulation() {
  Module::RewriteAllWith(nullptr);
  current = nullptr;
}

bool Emulation::TilesAreInUse() const {
  if (!host_has_tiles) return emulated::IsConfigured();
  std::array<uint8_t, 64> configuration = {};
#ifdef __x86_64__
  asm volatile("sttilecfg %0" : "=m"(configuration));
#endif
  return configuration[0] != 0;
}

}  // namespace hone
