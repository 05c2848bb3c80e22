// Stands in for the static runtime, and has its names: it calls the driver through pointers, and at exit releases the
// primary context.
#include "stand_in.h"
#include <stdlib.h>

static CUresult (*volatile allocate)(CUdeviceptr *, size_t) = cuMemAlloc;

static void release(void) { DRIVER(cuDevicePrimaryCtxRelease_v2, 0); }

__attribute__((noinline)) static cudaError_t libcudart_static_5f3a(void **out, size_t size) {
    static CUcontext primary;
    if (!primary) {
        cuInit(0);
        atexit(release);
        cuDevicePrimaryCtxRetain(&primary, 0);
        cuCtxSetCurrent(primary);
    }
    return allocate((CUdeviceptr *)out, size) ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t size) {
    volatile cudaError_t result = libcudart_static_5f3a(out, size);
    return result;
}
