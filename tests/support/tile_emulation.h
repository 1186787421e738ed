// AMX's instructions as functions, with registers for each thread. They stop the process where the hardware would
// fault.
#pragma once

#include <cstdint>

namespace hone::emulated {

void Configure(const uint8_t* configuration);
void Release();
void Load(uint8_t tile, const uint8_t* from, int64_t stride);
void Store(uint8_t tile, uint8_t* to, int64_t stride);
void Zero(uint8_t tile);
// tdpbusd, and tdpbssd.
void Multiply(uint8_t sums, uint8_t activations, uint8_t weights);
void MultiplySigned(uint8_t sums, uint8_t activations, uint8_t weights);

// Of this thread.
bool IsConfigured();

}  // namespace hone::emulated
