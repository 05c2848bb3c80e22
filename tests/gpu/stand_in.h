// What the stand-ins for the driver and for CUPTI offer to each other and to the tests.
#include <cupti.h>
#include <stdint.h>

// Makes any call of the driver, given its arguments in order. The stand-in exports only a few by name.
CUresult stand_in_call(CUpti_CallbackId id, void *arguments);
#define DRIVER(function, ...) stand_in_call(CUPTI_DRIVER_TRACE_CBID_##function, &(function##_params){__VA_ARGS__})

// Each holds for the next call, on any thread.
struct stand_in_plan {
    CUresult failure;
    CUdeviceptr address;
    // Runs when the work is done and the subscriber does not know yet.
    void (*before_return)(void);
};
void stand_in_plan(struct stand_in_plan plan);

// On CUPTI's clock.
uint64_t stand_in_now(void);
// Has CUPTI make a record of unified memory. `counter` is the end of a CUpti_ActivityUnifiedMemoryCounterKind's name.
#define PAGING(counter, ...) stand_in_paging(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##counter, __VA_ARGS__)
void stand_in_paging(CUpti_ActivityUnifiedMemoryCounterKind counter, CUdeviceptr at, uint64_t value, uint64_t when);

struct CUctx_st {
    CUdevice device;
    int references;
};

// CUPTI fills these in.
struct stand_in_tool {
    void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    void (*paging)(CUpti_ActivityUnifiedMemoryCounterKind counter, CUdeviceptr address, uint64_t value, uint64_t when);
    // Returns CUPTI's buffer, if it has one, as it would to a program that has put in its own callbacks. Then it keeps
    // the given one, if any, as if the program had lent that before the subscriber's callbacks came.
    void *(*swap_buffer)(void *given, size_t size);
};
struct stand_in_tool *stand_in_tool(void);
int stand_in_is_ready(void);
