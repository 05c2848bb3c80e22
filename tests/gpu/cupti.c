// Stands in for libcupti, and behaves as its headers say. STAND_IN_FAULT names a way in which it fails.
#include "stand_in.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static CUpti_CallbackFunc subscriber;
static char enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE];
static char configured[CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT];
static int counting;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t size, used, dropped;
static void *volatile from_subscribing, *volatile from_callback;

static int has_fault(const char *name) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && !strcmp(fault, name);
}

static void callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    // The real one, too, allocates for itself on the program's threads.
    free(__atomic_exchange_n(&from_subscribing, 0, __ATOMIC_SEQ_CST));
    free(__atomic_exchange_n(&from_callback, malloc(7777), __ATOMIC_SEQ_CST));
    if (enabled[domain][id]) subscriber(0, domain, id, data);
    __asm__ volatile("");
}

static void deliver(void) {
    if (buffer) complete(0, 0, buffer, size, used);
    buffer = 0;
}

static void paging(CUpti_ActivityUnifiedMemoryCounterKind counter, CUdeviceptr address, uint64_t value, uint64_t when) {
    CUpti_ActivityUnifiedMemoryCounter3 record = {.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
        .counterKind = counter, .value = value, .start = when, .end = -1, .address = address, .processId = getpid()};
    if (!counting || !configured[counter]) return;
    pthread_mutex_lock(&lock);
    if (used + sizeof record > size) deliver();
    if (!buffer && !has_fault("drops")) {
        size_t most_records = 1;
        request(&buffer, &size, &most_records);
        if (most_records || (uintptr_t)buffer % 8) abort();
        used = 0;
    }
    if (buffer) {
        memcpy(buffer + used, &record, sizeof record);
        used += sizeof record;
    } else {
        __atomic_fetch_add(&dropped, 1, __ATOMIC_SEQ_CST);
    }
    pthread_mutex_unlock(&lock);
}

static void *swap_buffer(void *given, size_t given_size) {
    pthread_mutex_lock(&lock);
    void *held = buffer;
    buffer = given, size = given_size, used = 0;
    pthread_mutex_unlock(&lock);
    return held;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function, void *data) {
    if (has_fault("old_driver")) return CUPTI_ERROR_NOT_INITIALIZED;
    if (subscriber || has_fault("subscriber")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    from_subscribing = malloc(7777);
    subscriber = function;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    *stand_in_tool() = (struct stand_in_tool){callback, paging, swap_buffer};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    if (handle != (CUpti_SubscriberHandle)&subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
    if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    enabled[domain][id] = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **name) {
    return *name = "STAND_IN_ERROR", CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = stand_in_now(), CUPTI_SUCCESS; }

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
    return context ? (*device = context->device, CUPTI_SUCCESS) : CUPTI_ERROR_INVALID_DEVICE;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc give,
                                           CUpti_BuffersCallbackCompleteFunc take) {
    request = give;
    complete = take;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *counters,
                                                       uint32_t count) {
    static int calls;
    if (!stand_in_is_ready() || !calls++) return CUPTI_ERROR_NOT_INITIALIZED;
    if (has_fault("counters")) return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
    while (count--) configured[counters[count].kind] = counters[count].enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    counting = kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && complete;
    return counting ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (has_fault("flush")) return CUPTI_ERROR_UNKNOWN;
    pthread_mutex_lock(&lock);
    deliver();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t valid, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityUnifiedMemoryCounter3) : records;
    if (next >= records + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    return *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_SEQ_CST), CUPTI_SUCCESS;
}
