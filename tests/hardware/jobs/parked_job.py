"""A small CUDA process to checkpoint. It ends by itself when its input does."""

import ctypes
import os
import sys

SIZE, PATTERN = 256 << 20, 0xA5
driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
if (
    driver.cuInit(0)
    or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    or driver.cuCtxSetCurrent(context)
    or driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(SIZE))
    or driver.cuMemsetD8_v2(address, PATTERN, ctypes.c_size_t(SIZE))
    or driver.cuCtxSynchronize()
):
    sys.exit(1)
print("ready")
if not sys.stdin.readline():
    os._exit(1)  # it is still locked, so the driver's exit handlers would wait for ever
copy = ctypes.create_string_buffer(SIZE)
status = driver.cuMemcpyDtoH_v2(copy, address, ctypes.c_size_t(SIZE))
print("intact" if status == 0 and copy.raw.count(PATTERN) == SIZE else "changed")
driver.cuMemFree_v2(address)
driver.cuDevicePrimaryCtxRelease_v2(0)
