// Plays the scene that its first argument names, on the stand-in driver. tests/tests/e2e/gpu has the answers.
#include "stand_in.h"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <track.h>
#include <unistd.h>

#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static
#define PLAN(...) stand_in_plan((struct stand_in_plan){__VA_ARGS__})
enum { PAGE = 4096, MIB = 1 << 20 };

static CUcontext primary[2];
static const char *argument;

static void start(void) {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&primary[0], 0);
    cuDevicePrimaryCtxRetain(&primary[1], 1);
    cuCtxSetCurrent(primary[0]);
}

static CUdeviceptr named(CUdeviceptr block, const char *name) {
    track_name(TRACK_MALLOC, (void *)block, name);
    return block;
}

SITE CUdeviceptr site_device(const char *name, size_t size) {
    CUdeviceptr block = 0x1000;
    return cuMemAlloc(&block, size) ? 0 : named(block, name);
}

SITE CUdeviceptr site_managed(const char *name, size_t size) {
    CUdeviceptr block;
    cuMemAllocManaged(&block, size, CU_MEM_ATTACH_GLOBAL);
    return name ? named(block, name) : block;
}

SITE void *site_host(size_t size) { return calloc(1, size); }

SITE void *site_runtime(size_t size) {
    void *block;
    cudaMalloc(&block, size);
    return block;
}

static CUmemoryPool pool_at(CUmemLocationType type, int id) {
    CUmemoryPool pool;
    DRIVER(cuMemPoolCreate, &pool, &(CUmemPoolProps){CU_MEM_ALLOCATION_TYPE_PINNED, 0, {.type = type, .id = id}});
    return pool;
}

static void kinds(void) {
    CUdeviceptr block;
    void *host;
    size_t pitch;
    start();
    cuMemFree(site_device("freed", 1000));
    PLAN(.failure = CUDA_ERROR_OUT_OF_MEMORY);
    site_device("failed", MIB);
    block = site_device("not freed", 200);
    PLAN(.failure = CUDA_ERROR_INVALID_VALUE);
    cuMemFree(block);
    cuMemFree(0);
    cuMemAllocPitch(&block, &pitch, 1000, 3, 4), named(block, "pitched");
    cuMemFree(site_managed("managed", 5000));
    cuMemAllocHost(&host, 60), named((CUdeviceptr)host, "pinned"), cuMemFreeHost(host);
    DRIVER(cuMemHostAlloc, &host, 70), named((CUdeviceptr)host, "pinned");
    DRIVER(cuMemAllocAsync, &block, 10), DRIVER(cuMemFreeAsync, named(block, "async"));
    DRIVER(cuMemAllocAsync_ptsz, &block, 20), DRIVER(cuMemFreeAsync_ptsz, named(block, "async"));

    CUstream stream;
    CUmemoryPool pool;
    cuCtxSetCurrent(primary[1]);
    site_device("second device", 300);
    DRIVER(cuStreamCreate, &stream);
    cuCtxSetCurrent(primary[0]);
    DRIVER(cuMemAllocAsync, &block, 30, stream), named(block, "its stream");
    DRIVER(cuMemAllocFromPoolAsync, &block, 40, pool_at(CU_MEM_LOCATION_TYPE_DEVICE, 1)), named(block, "its pool");
    DRIVER(cuDeviceGetDefaultMemPool, &pool, 1);
    DRIVER(cuMemAllocFromPoolAsync_ptsz, &block, 50, pool), named(block, "its pool");
    DRIVER(cuMemAllocFromPoolAsync, &block, 80, pool_at(CU_MEM_LOCATION_TYPE_HOST_NUMA, 1)), named(block, "host pool");
#if CUDA_VERSION >= 13000
    CUmemLocation second = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1};
    DRIVER(cuMemGetDefaultMemPool, &pool, &second, CU_MEM_ALLOCATION_TYPE_MANAGED);
    DRIVER(cuMemAllocFromPoolAsync, &block, 90, pool), named(block, "managed pool");
#endif
    site_host(123);
}

static void contexts(void) {
    CUcontext own;
    CUdeviceptr pooled;
    start();
    site_device("reset", 1);
    DRIVER(cuDevicePrimaryCtxReset_v2, 0);
    cuDevicePrimaryCtxRetain(&primary[0], 0);
    site_device("still retained", 2);
    DRIVER(cuDevicePrimaryCtxRelease_v2, 0);
    DRIVER(cuCtxCreate_v4, &own, 0, 0, 0);
    site_device("destroyed", 4);
    site_managed("destroyed", 8);
    DRIVER(cuMemAllocAsync, &pooled, 16), named(pooled, "pooled");
    cuCtxDestroy(own);
    cuCtxSetCurrent(primary[1]);
    site_device("released", 32);
    DRIVER(cuDevicePrimaryCtxRelease_v2, 1);
}

static CUmemGenericAllocationHandle physical(size_t size) {
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1}};
    DRIVER(cuMemCreate, &handle, size, &where);
    return handle;
}

static void mappings(void) {
    CUdeviceptr at;
    static char host[2 * MIB];
    start();
    DRIVER(cuMemAddressReserve, &at, 8 * MIB);
    CUmemGenericAllocationHandle first = physical(MIB), second = physical(MIB), third = physical(MIB), again;
    physical(PAGE);
    DRIVER(cuMemRelease, physical(2 * PAGE));
    DRIVER(cuMemMap, at, MIB, 0, first), named(at, "freed by unmapping");
    DRIVER(cuMemMap, at + MIB, MIB, 0, second), named(at + MIB, "retained");
    DRIVER(cuMemMap, at + 4 * MIB, MIB, 0, third), named(at + 4 * MIB, "mapped twice");
    DRIVER(cuMemMap, at + 6 * MIB, MIB, 0, third);
    DRIVER(cuMemRelease, first), DRIVER(cuMemRelease, second), DRIVER(cuMemRelease, third);
    PLAN(.address = second);
    DRIVER(cuMemRetainAllocationHandle, &again, (void *)(at + MIB));
    cuMemcpyHtoD(at + MIB - 100, host, 130);
    cuMemcpyHtoD(at + 6 * MIB, host, 1);
    DRIVER(cuMemUnmap, at + 4 * MIB, MIB);
    cuMemcpyHtoD(at + 6 * MIB + 5, host, 2);
    DRIVER(cuMemUnmap, at, 2 * MIB);
}

// Each form of copy has a block of its own, with its name.
static void copies(void) {
    start();
    char *host = site_host(MIB);
    CUdeviceptr unified = (CUdeviceptr)host, block;
#define EACH(function, ...) (block = site_device(#function, MIB), DRIVER(function, __VA_ARGS__), cuMemFree(block))
#define FOUR(before, after, ...)                                                            \
    EACH(before##after, __VA_ARGS__), EACH(before##after##_ptds, __VA_ARGS__), \
    EACH(before##Async##after, __VA_ARGS__), EACH(before##Async##after##_ptsz, __VA_ARGS__)
    FOUR(cuMemcpyHtoD, _v2, block + 8, host, 600);
    FOUR(cuMemcpyDtoH, _v2, host + 8, block, 600);
    EACH(cuMemcpy, block, unified, 600), EACH(cuMemcpy_ptds, block, unified, 600);
    EACH(cuMemcpyAsync, unified, block, 600), EACH(cuMemcpyAsync_ptsz, unified, block, 600);
#define BOX .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = host, .srcPitch = 64, .dstPitch = 512, .dstXInBytes = 4, \
            .dstY = 2, .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = block, .WidthInBytes = 20
    FOUR(cuMemcpy2D, _v2, &(CUDA_MEMCPY2D){BOX, .Height = 30});
    EACH(cuMemcpy2DUnaligned_v2, &(CUDA_MEMCPY2D){BOX, .Height = 30});
    EACH(cuMemcpy2DUnaligned_v2_ptds, &(CUDA_MEMCPY2D){BOX, .Height = 30});
    FOUR(cuMemcpy3D, _v2, &(CUDA_MEMCPY3D){BOX, .srcHeight = 8, .dstHeight = 16, .dstZ = 1, .Height = 5, .Depth = 6});
#define BATCH (CUdeviceptr[]){block, block + 4096}, (CUdeviceptr[]){unified, unified}, (size_t[]){100, 500}, 2
#define OPERAND(address) {CU_MEMCPY_OPERAND_TYPE_POINTER, {{address, 64}}}
#define BOXES(...) (CUDA_MEMCPY3D_BATCH_OP[]){__VA_ARGS__}
#define DEEP(depth) {OPERAND(unified), OPERAND(block), {20, 5, depth}}
    EACH(cuMemcpyBatchAsync, BATCH), EACH(cuMemcpyBatchAsync_ptsz, BATCH);
    EACH(cuMemcpy3DBatchAsync, 2, BOXES(DEEP(2), DEEP(4))), EACH(cuMemcpy3DBatchAsync_ptsz, 1, BOXES(DEEP(6)));
#if CUDA_VERSION >= 13000
    EACH(cuMemcpyBatchAsync_v2, BATCH), EACH(cuMemcpyBatchAsync_v2_ptsz, BATCH);
    EACH(cuMemcpy3DBatchAsync_v2, 1, BOXES(DEEP(6))), EACH(cuMemcpy3DBatchAsync_v2_ptsz, 1, BOXES(DEEP(6)));
    EACH(cuMemcpyWithAttributesAsync, block, unified, 600), EACH(cuMemcpyWithAttributesAsync_ptsz, block, unified, 600);
    EACH(cuMemcpy3DWithAttributesAsync, BOXES(DEEP(6))), EACH(cuMemcpy3DWithAttributesAsync_ptsz, BOXES(DEEP(6)));
#endif
    cuCtxSetCurrent(primary[1]);
    CUdeviceptr peer = site_device("peer", MIB);
    cuCtxSetCurrent(primary[0]);
    FOUR(cuMemcpyDtoD, _v2, block, peer, 600);
    FOUR(cuMemcpyPeer, , block, primary[0], peer, primary[1], 600);
    FOUR(cuMemcpy3DPeer, , &(CUDA_MEMCPY3D_PEER){.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = peer,
         .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = block, .dstContext = primary[0], .WidthInBytes = 20,
         .Height = 5, .Depth = 6});
}

static void directions(void) {
    void *pinned;
    CUdeviceptr variable;
    start();
    char *host = site_host(MIB), on_stack[64];
    CUdeviceptr block = site_device("block", MIB), other = site_device("other", MIB);
    cuMemAllocHost(&pinned, MIB), named((CUdeviceptr)pinned, "pinned");
    DRIVER(cuMemAddressReserve, &variable, PAGE);
    cuMemcpy(block, (CUdeviceptr)pinned, 1);
    cuMemcpy((CUdeviceptr)on_stack, block, 2);
    cuMemcpy((CUdeviceptr)host + 100, variable, 4);
    cuMemcpy(variable, (CUdeviceptr)on_stack, 8);
    cuMemcpy(site_managed("managed", MIB), (CUdeviceptr)host, 16);
#undef EACH
#define EACH DRIVER
    FOUR(cuMemcpyHtoA, _v2, 0, 0, host, 100);
    FOUR(cuMemcpyAtoH, _v2, host, 0, 0, 1000);
    // None of these counts.
    cuMemcpy(block, other, MIB), cuMemcpy(block, variable, PAGE), cuMemcpy((CUdeviceptr)pinned, (CUdeviceptr)host, MIB);
    PLAN(.failure = CUDA_ERROR_INVALID_VALUE);
    cuMemcpyHtoD(block, host, MIB);
}

// Some time apart from what comes before and after.
static uint64_t moment(void) {
    usleep(1000);
    uint64_t now = stand_in_now();
    usleep(1000);
    return now;
}

// All records come after the blocks are gone.
static void late(void) {
    start();
    CUdeviceptr at = site_managed(0, 16 * PAGE);
    uint64_t before_naming = moment();
    named(at, "first");
    uint64_t first = moment();
    named(at, "renamed");
    uint64_t renamed = moment();
    cuMemFree(at);
    uint64_t nobody = moment();
    track_mark("reuse");
    if (site_managed("second", 16 * PAGE) != at) abort();
    track_heap pool = track_heap_create("pool", TRACK_ARENA);
    track_alloc(pool, (void *)(at + PAGE), PAGE), track_name(pool, (void *)(at + PAGE), "carved");
    uint64_t second = moment();
    track_free_all(pool);
    uint64_t emptied = moment();
    track_stop();
    uint64_t stopped = moment();
    track_start();
    cuMemFree(at);
    PLAN(.address = at + 512), site_managed("small", 100);
    PLAN(.address = at + 1024), site_managed("large", 2000);
    uint64_t shared = moment();
    cuMemFree(at + 512), cuMemFree(at + 1024);

    PAGING(BYTES_TRANSFER_HTOD, at, 4 * PAGE, second);
    PAGING(BYTES_TRANSFER_HTOD, at + PAGE, PAGE, emptied);
    PAGING(BYTES_TRANSFER_DTOD, at, PAGE, second);
    PAGING(GPU_PAGE_FAULT, at + PAGE, 7, second);
    PAGING(BYTES_TRANSFER_HTOD, at, PAGE, before_naming);
    PAGING(BYTES_TRANSFER_DTOH, at + 14 * PAGE, 2 * PAGE, first);
    PAGING(CPU_PAGE_FAULT_COUNT, at + 15 * PAGE, 0x401234, first);
    PAGING(GPU_PAGE_FAULT, at, 3, renamed);
    PAGING(GPU_PAGE_FAULT, at, 100, nobody);
    PAGING(BYTES_TRANSFER_HTOD, at, MIB, stopped);
    PAGING(BYTES_TRANSFER_DTOH, at, PAGE, shared);
    PAGING(CPU_PAGE_FAULT_COUNT, at, 0x401234, shared);
    PAGING(THRASHING, at, MIB, shared);
}

// Makes more records than a buffer holds, and ends as the second argument says.
static void ending(void) {
    start();
    CUdeviceptr at = site_managed("busy", MIB);
    cuMemcpyHtoD(site_device("copied", 64), site_host(64), 64);
    for (int i = 0; i < 5000; i++) PAGING(GPU_PAGE_FAULT, at + i % 256 * PAGE, 1, stand_in_now());
    if (!strcmp(argument, "fork")) {
        if (!fork()) exit(site_device("in child", 1) && !site_host(99));
        wait(0);
    }
    if (!strcmp(argument, "_exit")) _exit(0);
    if (!strcmp(argument, "exec")) execl("/bin/true", "true", NULL);
    if (!strcmp(argument, "wait")) pause();
}

static void *allocate_again(void *unused) {
    cuCtxSetCurrent(primary[0]);
    return (void *)site_device("newcomer", 22);
}

static void on_another_thread(void) {
    pthread_t thread;
    pthread_create(&thread, 0, allocate_again, 0);
    pthread_join(thread, 0);
}

static void *churn(void *unused) {
    cuCtxSetCurrent(primary[0]);
    for (int i = 0; i < 500; i++) {
        CUdeviceptr block = site_managed("churn", 10);
        PAGING(GPU_PAGE_FAULT, block, 1, stand_in_now());
        cuMemFree(block);
    }
    return 0;
}

static void threads(void) {
    pthread_t all[4];
    start();
    CUdeviceptr block = site_device("overtaken", 11);
    PLAN(.before_return = on_another_thread);
    cuMemFree(block);
    for (int i = 0; i < 4; i++) pthread_create(&all[i], 0, churn, 0);
    for (int i = 0; i < 4; i++) pthread_join(all[i], 0);
}

SITE void site_misleading(int depth) {
    if (depth) site_misleading(depth - 1);
}

SITE void site_direct(void) {
    CUdeviceptr block;
    site_misleading(40);
    cuMemAlloc(&block, 1);
}

static void callers(void) {
    site_runtime(100);
    site_misleading(40);
    site_runtime(100);
    site_direct();
}

static void unseen(void) {
    start();
    CUdeviceptr block = site_device("block", 64);
    DRIVER(cuStreamBeginCapture_v2, 0), DRIVER(cuStreamEndCapture, 0);
    if (!strcmp(argument, "graph")) DRIVER(cuStreamBeginCapture_v2, 0);
    if (!strcmp(argument, "array")) DRIVER(cuArray3DCreate_v2, 0);
    if (!strcmp(argument, "fatal")) {
        CUpti_StateData state = {.notification.result = CUPTI_ERROR_UNKNOWN};
        stand_in_tool()->callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    }
    DRIVER(cuMemcpyHtoDAsync_v2, block, site_host(64), 64);
}

// Copies within the device, and then as the second argument says, are put in a graph in both ways.
static void graphs(void) {
    CUgraphNode node;
    start();
    CUdeviceptr block = site_device("block", 64), other = site_device("other", 64), host = (CUdeviceptr)site_host(64);
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = strcmp(argument, "node") ? other : host,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = block, .WidthInBytes = 64, .Height = 1,
                          .Depth = 1};
    DRIVER(cuGraphAddMemcpyNode, &node, 0, 0, 0, &copy);
    DRIVER(cuStreamBeginCapture_v2, 0);
    DRIVER(cuMemcpyDtoDAsync_v2, block, other, 64), DRIVER(cuMemcpyAsync, other, block, 64);
    if (!strcmp(argument, "stopped")) track_stop(), DRIVER(cuMemcpyAsync, block, host, 64), track_start();
    if (!strcmp(argument, "allocation")) DRIVER(cuMemAllocAsync, &block, 10);
    DRIVER(cuStreamEndCapture, 0);
}

// The program has a profiler of its own, and each side is handed buffers that the other has lent to CUPTI.
static void buffers(void) {
    static uint64_t fixed[64];
    start();
    CUdeviceptr at = site_managed("busy", MIB), spare = site_managed("spare", MIB);
    void *own[] = {fixed, site_host(sizeof fixed)}, *foreign = 0;
    for (int i = 0; i < 2; i++) {
        free(stand_in_tool()->swap_buffer(own[i], sizeof fixed));
        // More than it holds, so it is handed to the recorder. Those in the recorder's next buffer may be taken away.
        for (int j = 0; j < 20; j++) PAGING(GPU_PAGE_FAULT, j ? spare : at, 1, stand_in_now());
    }
    free(own[1]);
    while (!foreign) PAGING(GPU_PAGE_FAULT, spare, 1, stand_in_now()), foreign = stand_in_tool()->swap_buffer(0, 0);
    free(foreign);
    PAGING(GPU_PAGE_FAULT, at, 1, stand_in_now());
}

static void lookup(void) {
    struct track_block found;
    start();
    if (track_find((void *)(site_device("wanted", 500) + 499), &found)) printf("%s %zu\n", found.name, found.size);
}

static void no_cuda(void) { site_host(123); }

int main(int count, char **arguments) {
    argument = count > 2 ? arguments[2] : "";
#define SCENE(scene) if (!strcmp(arguments[1], #scene)) return scene(), 0;
    SCENE(kinds) SCENE(contexts) SCENE(mappings) SCENE(copies) SCENE(directions) SCENE(late) SCENE(ending)
    SCENE(threads) SCENE(callers) SCENE(unseen) SCENE(graphs) SCENE(buffers) SCENE(lookup) SCENE(no_cuda)
    return 2;
}
