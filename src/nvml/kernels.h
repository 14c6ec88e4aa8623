#pragma once

// The kernels of validation, for Maxwell. The driver compiles them for any later GPU.

#include <cstdint>

namespace davit::nvml {

constexpr unsigned kBlockThreads = 256;

/// What each block's thread `lane` must get from kChurnPtx. The floating-point step is exact.
inline uint32_t churn(uint32_t lane, uint32_t seed, uint32_t rounds) {
  uint32_t word = seed + lane;
  for (uint32_t round = 0; round < rounds; ++round) {
    const uint32_t top = word >> 22;
    word = word * 2654435761U + top * top + top + round;
  }
  return word;
}

constexpr const char* kChurnPtx = R"(.version 6.0
.target sm_50
.address_size 64
.visible .entry run(.param .u64 words, .param .u32 seed, .param .u32 rounds)
{
  .reg .pred %done;
  .reg .b32 %block, %lane, %i, %word, %top, %round, %rounds;
  .reg .f32 %real;
  .reg .b64 %at, %offset;

  mov.u32 %lane, %tid.x;
  ld.param.u32 %word, [seed];
  ld.param.u32 %rounds, [rounds];
  add.u32 %word, %word, %lane;
  mov.u32 %round, 0;
again:
  setp.ge.u32 %done, %round, %rounds;
  @%done bra store;
  shr.u32 %top, %word, 22;
  cvt.rn.f32.u32 %real, %top;
  fma.rn.f32 %real, %real, %real, %real;
  cvt.rzi.u32.f32 %top, %real;
  mad.lo.u32 %word, %word, 2654435761, %top;
  add.u32 %word, %word, %round;
  add.u32 %round, %round, 1;
  bra again;
store:
  mov.u32 %block, %ctaid.x;
  mad.lo.u32 %i, %block, 256, %lane;
  ld.param.u64 %at, [words];
  cvta.to.global.u64 %at, %at;
  mul.wide.u32 %offset, %i, 4;
  add.u64 %at, %at, %offset;
  st.global.u32 [%at], %word;
  ret;
}
)";

/// Each word's pattern follows from its address. Unless `found` is 0, a word that is not the pattern ^ `before` has its
/// address noted there. Then the word becomes the pattern ^ `after`.
constexpr const char* kMarchPtx = R"(.version 6.0
.target sm_50
.address_size 64
.visible .entry run(.param .u64 words, .param .u64 found, .param .u64 before, .param .u64 after)
{
  .reg .pred %checks, %wrong;
  .reg .b32 %block, %lane, %i;
  .reg .b64 %at, %offset, %pattern, %word, %mask, %found;

  mov.u32 %block, %ctaid.x;
  mov.u32 %lane, %tid.x;
  mad.lo.u32 %i, %block, 256, %lane;
  ld.param.u64 %at, [words];
  cvta.to.global.u64 %at, %at;
  mul.wide.u32 %offset, %i, 8;
  add.u64 %at, %at, %offset;
  mul.lo.u64 %pattern, %at, 6364136223846793005;
  ld.param.u64 %found, [found];
  setp.ge.u64 %checks, %found, 1;
  @%checks bra check;
  bra write;
check:
  ld.global.u64 %word, [%at];
  ld.param.u64 %mask, [before];
  xor.b64 %word, %word, %mask;
  xor.b64 %word, %word, %pattern;
  setp.ge.u64 %wrong, %word, 1;
  cvta.to.global.u64 %found, %found;
  @%wrong st.global.u64 [%found], %at;
write:
  ld.param.u64 %mask, [after];
  xor.b64 %word, %pattern, %mask;
  st.global.u64 [%at], %word;
  ret;
}
)";

}  // namespace davit::nvml
