// Stands in for libcuda.so.1. It hands out addresses and tells CUPTI of each call, and copies and computes nothing.
#include "stand_in.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { SLOT = 16 << 20, SLOTS = 64, DEVICES = 2 };

// The lowest free slot is taken, so that addresses are soon used again.
struct region {
    int protection;
    char *start;
    struct { int used; CUcontext owner; } slots[SLOTS];
};

static struct region on_device = {PROT_NONE}, on_host = {PROT_READ | PROT_WRITE};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st primaries[DEVICES] = {{0}, {1}};
static __thread CUcontext current;
static struct stand_in_tool tool;
static struct stand_in_plan next;
static uintptr_t handles;
static int ready;
// What the last kernel has touched.
static CUdeviceptr touched;
static uint64_t touched_bytes;

struct stand_in_tool *stand_in_tool(void) { return &tool; }
int stand_in_is_ready(void) { return ready; }
void stand_in_plan(struct stand_in_plan plan) { next = plan; }

uint64_t stand_in_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void stand_in_paging(CUpti_ActivityUnifiedMemoryCounterKind counter, CUdeviceptr at, uint64_t value, uint64_t when) {
    if (tool.paging) tool.paging(counter, at, value, when);
}

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (tool.callback) tool.callback(domain, id, data);
}

static CUdeviceptr take(struct region *region, CUcontext owner, CUdeviceptr planned) {
    if (planned) return planned;
    pthread_mutex_lock(&lock);
    if (!region->start) {
        region->start = mmap(0, SLOTS * SLOT, region->protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    int slot = 0;
    while (region->slots[slot].used) {
        if (++slot == SLOTS) abort();
    }
    region->slots[slot].used = 1;
    region->slots[slot].owner = owner;
    pthread_mutex_unlock(&lock);
    return (CUdeviceptr)region->start + slot * SLOT;
}

static void give_back(CUdeviceptr address, CUcontext owner) {
    pthread_mutex_lock(&lock);
    for (struct region **region = (struct region *[]){&on_device, &on_host, 0}; *region; region++) {
        for (int slot = 0; slot < SLOTS; slot++) {
            int is_owned = owner && (*region)->slots[slot].owner == owner;
            if (is_owned || (CUdeviceptr)(*region)->start + slot * SLOT == address) {
                (*region)->slots[slot].used = 0;
            }
        }
    }
    pthread_mutex_unlock(&lock);
}

static void destroy(CUcontext context) {
    tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &(CUpti_ResourceData){context});
    give_back(-1, context);
}

static void work(CUpti_CallbackId id, void *arguments, CUdeviceptr planned) {
#define ON(function, ...)                      \
    case CUPTI_DRIVER_TRACE_CBID_##function: { \
        function##_params *it = arguments;     \
        __VA_ARGS__;                           \
        break;                                 \
    }
    switch (id) {
        ON(cuCtxSetCurrent, current = it->ctx)
        ON(cuCtxCreate_v4, current = *it->pctx = malloc(sizeof *current), current->device = it->dev)
        ON(cuCtxDestroy_v2, destroy(it->ctx), free(it->ctx), current = 0)
        ON(cuDevicePrimaryCtxRetain, (*it->pctx = &primaries[it->dev])->references++)
        ON(cuDevicePrimaryCtxRelease_v2, if (!--primaries[it->dev].references) destroy(&primaries[it->dev]))
        ON(cuDevicePrimaryCtxReset_v2, destroy(&primaries[it->dev]))
        ON(cuStreamCreate, *it->phStream = (CUstream)(++handles << 4),
           tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_STREAM_CREATED,
                &(CUpti_ResourceData){current, {*it->phStream}}))
        ON(cuMemAlloc_v2, *it->dptr = take(&on_device, current, planned))
        ON(cuMemAllocPitch_v2, *it->dptr = take(&on_device, current, planned),
           *it->pPitch = (it->WidthInBytes + 511) & -512)
        ON(cuMemAllocManaged, *it->dptr = take(&on_host, current, planned))
        ON(cuMemAllocHost_v2, *it->pp = (void *)take(&on_host, current, planned))
        ON(cuMemHostAlloc, *it->pp = (void *)take(&on_host, current, planned))
        ON(cuMemAllocAsync, *it->dptr = take(&on_device, 0, planned))
        ON(cuMemAllocAsync_ptsz, *it->dptr = take(&on_device, 0, planned))
        ON(cuMemAllocFromPoolAsync, *it->dptr = take(&on_device, 0, planned))
        ON(cuMemAllocFromPoolAsync_ptsz, *it->dptr = take(&on_device, 0, planned))
        ON(cuMemAddressReserve, *it->ptr = take(&on_device, 0, planned))
        ON(cuMemFree_v2, give_back(it->dptr, 0))
        ON(cuMemFreeAsync, give_back(it->dptr, 0))
        ON(cuMemFreeAsync_ptsz, give_back(it->dptr, 0))
        ON(cuMemFreeHost, give_back((CUdeviceptr)it->p, 0))
        ON(cuMemPoolCreate, *it->pool = (CUmemoryPool)++handles)
        ON(cuDeviceGetDefaultMemPool, *it->pool_out = (CUmemoryPool)++handles)
        ON(cuMemCreate, *it->handle = planned ? planned : ++handles)
        ON(cuMemRetainAllocationHandle, *it->handle = planned)
#if CUDA_VERSION >= 13000
        ON(cuMemGetDefaultMemPool, *it->pool_out = (CUmemoryPool)++handles)
#endif
    }
}

CUresult stand_in_call(CUpti_CallbackId id, void *arguments) {
    // Room that is never written, where earlier calls have left their return addresses.
    volatile char unused[1024];
    __asm__ volatile("" : : "r"(unused) : "memory");
    struct stand_in_plan plan = next;
    if (plan.failure || plan.address || plan.before_return) next = (struct stand_in_plan){0};
    uint64_t scratch = 0;
    CUresult result = CUDA_ERROR_UNKNOWN;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_ENTER, .functionParams = arguments,
                               .functionReturnValue = &result, .context = current, .correlationData = &scratch};
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    result = plan.failure;
    if (!result) work(id, arguments, plan.address);
    if (plan.before_return) plan.before_return();
    data.callbackSite = CUPTI_API_EXIT;
    data.context = current;
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    return result;
}

// The subscriber comes too late to hear of this call.
CUresult cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && !ready ? dlopen(path, RTLD_NOW) : 0;
    int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : 0;
    if (initialize && !initialize()) return CUDA_ERROR_UNKNOWN;
    ready = 1;
    return CUDA_SUCCESS;
}

// What known_figures.c needs.
CUresult cuDeviceGetCount(int *count) { return *count = DEVICES, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    return *value = which == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
    return DRIVER(cuDevicePrimaryCtxRetain, out, device);
}
CUresult cuCtxSetCurrent(CUcontext context) { return DRIVER(cuCtxSetCurrent, context); }
CUresult cuCtxCreate(CUcontext *out,
#if CUDA_VERSION >= 13000
                     CUctxCreateParams *parameters,
#endif
                     unsigned flags, CUdevice device) {
    return DRIVER(cuCtxCreate_v4, out, 0, flags, device);
}
CUresult cuCtxDestroy(CUcontext context) { return DRIVER(cuCtxDestroy_v2, context); }
CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { return DRIVER(cuMemAlloc_v2, out, size); }
CUresult cuMemAllocPitch(CUdeviceptr *out, size_t *pitch, size_t width, size_t height, unsigned element) {
    return DRIVER(cuMemAllocPitch_v2, out, pitch, width, height, element);
}
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
    return DRIVER(cuMemAllocManaged, out, size, flags);
}
CUresult cuMemAllocHost(void **out, size_t size) { return DRIVER(cuMemAllocHost_v2, out, size); }
CUresult cuMemFree(CUdeviceptr block) { return DRIVER(cuMemFree_v2, block); }
CUresult cuMemFreeHost(void *block) { return DRIVER(cuMemFreeHost, block); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return DRIVER(cuMemcpyHtoD_v2, to, from, size); }
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) { return DRIVER(cuMemcpy, to, from, size); }
CUresult cuModuleLoadData(CUmodule *out, const void *image) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) { return CUDA_SUCCESS; }

// Every kernel is taken to touch one byte a thread, from its first argument on.
CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
    touched = *(CUdeviceptr *)arguments[0];
    touched_bytes = (uint64_t)blocks * threads;
    PAGING(GPU_PAGE_FAULT, touched, 1, stand_in_now());
    PAGING(BYTES_TRANSFER_HTOD, touched, touched_bytes, stand_in_now());
    return CUDA_SUCCESS;
}

// And the host to read it all back.
CUresult cuCtxSynchronize(void) {
    PAGING(CPU_PAGE_FAULT_COUNT, touched, (uintptr_t)__builtin_return_address(0), stand_in_now());
    PAGING(BYTES_TRANSFER_DTOH, touched, touched_bytes, stand_in_now());
    return CUDA_SUCCESS;
}
