#pragma once

// The calls of CUDA that gpu-load makes and davit does not, in the form of limit/abi.h.

#include "limit/abi.h"

#define DAVIT_TENANT_CALLS(F)                                                  \
  F(cuInit, (unsigned), 2000)                                                  \
  F(cuCtxSetCurrent, (Handle), 4000)                                           \
  F(cuGreenCtxCreate, (Handle*, Handle, int, unsigned), 12040)                 \
  F(cuModuleLoadData, (Handle*, const void*), 2000)                            \
  F(cuModuleGetFunction, (Handle*, Handle, const char*), 2000)                 \
  F(cuMemPoolSetAttribute, (Handle, int, void*), 11020)                        \
  F(cuStreamCreate, (Handle*, unsigned), 2000)                                 \
  F(cuStreamBeginCapture_v2, (Handle, int), 10010)                             \
  F(cuStreamEndCapture, (Handle, Handle*), 10000)                              \
  F(cuGraphInstantiateWithFlags, (Handle*, Handle, unsigned long long), 11040) \
  F(cuDeviceGraphMemTrim, (int), 11040)                                        \
  F(cuMemHostRegister_v2, (void*, size_t, unsigned), 6050)                     \
  F(cuMemAddressReserve, (Address*, size_t, size_t, Address, unsigned long long), 10020)
