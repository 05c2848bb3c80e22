// A CUDA program for real hardware, which needs only the driver. It prints what its trace must show, as lines of
// HEAP NAME FIGURE LOWEST HIGHEST. scripts/check-gpu runs it.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <track.h>

enum { MIB = 1 << 20, THREADS = 256, NO_GPU = 77 };

#define CHECK(call)                                          \
    do {                                                     \
        CUresult result = call;                              \
        if (result) {                                        \
            fprintf(stderr, "%s: error %d\n", #call, result); \
            exit(1);                                         \
        }                                                    \
    } while (0)

// Each thread adds 1 to one byte.
static const char KERNEL[] =
    ".version 6.0\n.target sm_60\n.address_size 64\n"
    ".visible .entry touch(.param .u64 bytes) {\n"
    "  .reg .u16 %value; .reg .u32 %block, %width, %thread, %index; .reg .u64 %base, %offset, %at;\n"
    "  ld.param.u64 %base, [bytes];\n"
    "  mov.u32 %block, %ctaid.x; mov.u32 %width, %ntid.x; mov.u32 %thread, %tid.x;\n"
    "  mad.lo.u32 %index, %block, %width, %thread;\n"
    "  cvt.u64.u32 %offset, %index; add.u64 %at, %base, %offset;\n"
    "  ld.u8 %value, [%at]; add.u16 %value, %value, 1; st.u8 [%at], %value;\n"
    "  ret;\n"
    "}\n";

static void expect(const char *heap, const char *name, const char *figure, size_t lowest, size_t highest) {
    printf("cuda0-%s %s %s %zu %zu\n", heap, name, figure, lowest, highest);
}

static void name(CUdeviceptr block, const char *name) { track_name(TRACK_MALLOC, (void *)block, name); }

__attribute__((noinline)) static void site_copied(void) {
    CUdeviceptr block;
    void *staging;
    CHECK(cuMemAlloc(&block, 4 * MIB));
    CHECK(cuMemAllocHost(&staging, 2 * MIB));
    name(block, "copied");
    name((CUdeviceptr)staging, "staging");
    CHECK(cuMemcpyHtoD(block, staging, 2 * MIB));
    CHECK(cuMemcpy((CUdeviceptr)staging, block + MIB, MIB));
    CHECK(cuMemFree(block));
    CHECK(cuMemFreeHost(staging));
    expect("device", "copied", "allocated_bytes", 4 * MIB, 4 * MIB);
    expect("device", "copied", "leaked_bytes", 0, 0);
    expect("device", "copied", "to_device_bytes", 2 * MIB, 2 * MIB);
    expect("device", "copied", "to_host_bytes", MIB, MIB);
    expect("pinned", "staging", "peak_bytes", 2 * MIB, 2 * MIB);
    expect("pinned", "staging", "to_device_bytes", 2 * MIB, 2 * MIB);
}

__attribute__((noinline)) static void site_pitched(void) {
    CUdeviceptr block;
    size_t pitch;
    CHECK(cuMemAllocPitch(&block, &pitch, 1000, 30, 4));
    name(block, "pitched");
    expect("device", "pitched", "leaked_bytes", pitch * 30, pitch * 30);
}

// Pages may go back and forth, and some platforms let the GPU reach them where they are.
__attribute__((noinline)) static void site_migrated(CUdevice device) {
    int faults, coherent;
    CHECK(cuDeviceGetAttribute(&faults, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, device));
    CHECK(cuDeviceGetAttribute(&coherent, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, device));
    CUdeviceptr block;
    CUmodule module;
    CUfunction touch;
    CHECK(cuModuleLoadData(&module, KERNEL));
    CHECK(cuModuleGetFunction(&touch, module, "touch"));
    CHECK(cuMemAllocManaged(&block, 8 * MIB, CU_MEM_ATTACH_GLOBAL));
    name(block, "migrated");
    memset((void *)block, 1, 8 * MIB);
    CHECK(cuLaunchKernel(touch, 8 * MIB / THREADS, 1, 1, THREADS, 1, 1, 0, 0, (void *[]){&block}, 0));
    CHECK(cuCtxSynchronize());
    for (size_t at = 0; at < 8 * MIB; at += 4096) (void)((volatile char *)block)[at];
    CHECK(cuMemFree(block));
    size_t pages_move = faults && !coherent;
    expect("managed", "migrated", "peak_bytes", 8 * MIB, 8 * MIB);
    expect("managed", "migrated", "to_device_bytes", pages_move * 8 * MIB, 16 * MIB);
    expect("managed", "migrated", "to_host_bytes", pages_move * 8 * MIB, 16 * MIB);
    expect("managed", "migrated", "cpu_faults", pages_move, 8 * MIB);
    expect("managed", "migrated", "gpu_faults", pages_move, 8 * MIB);
}

__attribute__((noinline)) static void site_destroyed(CUdevice device) {
    CUcontext context;
    CUdeviceptr block;
#if CUDA_VERSION >= 13000
    CHECK(cuCtxCreate(&context, 0, 0, device));
#else
    CHECK(cuCtxCreate(&context, 0, device));
#endif
    CHECK(cuMemAlloc(&block, MIB));
    name(block, "destroyed");
    CHECK(cuCtxDestroy(context));
    expect("device", "destroyed", "allocated_bytes", MIB, MIB);
    expect("device", "destroyed", "leaked_bytes", 0, 0);
}

int main(void) {
    int count = 0;
    CUresult started = cuInit(0);
    if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) return NO_GPU;
    CHECK(started);
    CHECK(cuDeviceGetCount(&count));
    if (!count) return NO_GPU;
    CUdevice device;
    CUcontext context;
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    site_copied();
    site_pitched();
    site_migrated(device);
    site_destroyed(device);
    return 0;
}
