/* Tells the tracker heap profiler about memory that malloc does not see: arenas, collectors, pages, devices.
 *
 * Header only, for C and C++, with nothing to link. Without libtrack.so every call does nothing and results are zero.
 * Calls are safe from any thread and after fork. Addresses are never dereferenced, and strings are copied.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef TRACK_H
#define TRACK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TRACK_CAST_(type, value) static_cast<type>(value)
#define TRACK_BITS_(type, value) reinterpret_cast<type>(value)
#if __cplusplus >= 201103L
#define TRACK_NULL_ nullptr
#else
#define TRACK_NULL_ NULL
#endif
extern "C" {
#else
#define TRACK_CAST_(type, value) ((type)(value))
#define TRACK_BITS_(type, value) ((type)(value))
#define TRACK_NULL_ NULL
#endif

/* 0 is no heap. */
typedef uint32_t track_heap;

/* The ordinary heap. It takes track_name and track_live, and track_alloc and track_free from a built-in allocator. */
#define TRACK_MALLOC TRACK_CAST_(track_heap, 1)

enum track_kind { TRACK_ARENA, TRACK_GC, TRACK_PAGES, TRACK_DEVICE };
enum track_direction { TRACK_TO_DEVICE, TRACK_TO_HOST };
enum { TRACK_MAX_FRAMES = 64 };

struct track_block {
    const void *start;
    size_t size;
    track_heap heap;
    /* How many entries of `stack` are set. */
    uint32_t depth;
    /* Empty if it has none. It lasts as long as the process. */
    const char *name;
    /* Return addresses, innermost first, as backtrace() gives them. */
    void *stack[TRACK_MAX_FRAMES];
};

struct track_counts {
    uint64_t blocks, bytes;
};

/* ---- Names that end in an underscore are private. ---- */

enum track_call_ {
    TRACK_IS_ACTIVE_, TRACK_RECORD_, TRACK_MARK_, TRACK_HEAP_CREATE_, TRACK_HEAP_DESTROY_, TRACK_ALLOC_, TRACK_FREE_,
    TRACK_FREE_ALL_, TRACK_FREE_RANGE_, TRACK_SPLIT_, TRACK_UNALLOCATED_, TRACK_MOVE_, TRACK_NAME_, TRACK_TRANSFER_,
    TRACK_FIND_, TRACK_LIVE_, TRACK_THREAD_ALLOCATED_, TRACK_SCAN_ = 20
};

typedef uintptr_t track_entry_(uint32_t call, uint32_t heap, const void *p, uintptr_t a, uintptr_t b);

#if defined(__linux__) && defined(__LP64__)

/* 0 until looked up, then 1 or the library's function. */
extern uintptr_t track_state_ __attribute__((weak, visibility("hidden")));
uintptr_t track_state_ = 0;

/* The library has an ELF note that leads to its function. A weak reference would be fixed at null without PIE, and
 * dlsym allocates when it fails, perhaps from the allocator that is calling. <link.h> would need _GNU_SOURCE. */
struct track_segment_ {
    uint32_t type, flags;
    uint64_t offset, address, physical, file_size, size, alignment;
};
struct track_module_ {
    uintptr_t bias;
    const char *name;
    const struct track_segment_ *segments;
    uint16_t count;
};
int track_each_module_(int (*)(struct track_module_ *, size_t, void *), void *) __asm__("dl_iterate_phdr")
    __attribute__((visibility("default")));

static int track_search_(struct track_module_ *module, size_t size, void *found) {
    const struct track_segment_ *segment;
    uintptr_t at, end;
    int32_t distance;
    (void)size;
    for (segment = module->segments; segment < module->segments + module->count; segment++) {
        if (segment->type != 4 /* PT_NOTE */) continue;
        for (at = module->bias + segment->address, end = at + segment->size; at + 16 <= end; at += 4) {
            if (__builtin_memcmp(TRACK_BITS_(const void *, at), "\1\0\0\0tracker", 12) != 0) continue;
            __builtin_memcpy(&distance, TRACK_BITS_(const void *, at + 12), 4);
            *TRACK_CAST_(uintptr_t *, found) = at + 12 + TRACK_CAST_(uintptr_t, distance);
            return 1;
        }
    }
    return 0;
}

/* A constructor too, so that the loader's lock is not taken later, under an allocator's or in a signal handler. */
__attribute__((constructor, noinline, cold)) static void track_look_up_(void) {
    uintptr_t found = 1;
    if (__atomic_load_n(&track_state_, __ATOMIC_RELAXED) != 0) return;
    track_each_module_(track_search_, &found);
    __atomic_store_n(&track_state_, found, __ATOMIC_RELAXED);
}

#else
static const uintptr_t track_state_ = 1;
static __inline__ void track_look_up_(void) {}
#endif

#define TRACK_INLINE_ static __inline__ __attribute__((always_inline, artificial, unused))

TRACK_INLINE_ uintptr_t track_call_(uint32_t call, uint32_t heap, const void *p, uintptr_t a, uintptr_t b) {
    uintptr_t state = __atomic_load_n(&track_state_, __ATOMIC_RELAXED), result;
    if (__builtin_expect(state == 1, 1)) return 0;
    if (state == 0) {
        track_look_up_();
        state = __atomic_load_n(&track_state_, __ATOMIC_RELAXED);
        if (state == 1) return 0;
    }
    result = TRACK_BITS_(track_entry_ *, state)(call, heap, p, a, b);
    /* A tail call would take the caller off the stack. */
    __asm__ __volatile__("");
    return result;
}

/* ---- Recording ---- */

/* Whether the process is being traced. It is also while recording is stopped, since frees still count then. */
TRACK_INLINE_ int track_is_active(void) { return track_call_(TRACK_IS_ACTIVE_, 0, TRACK_NULL_, 0, 0) != 0; }

TRACK_INLINE_ void track_start(void) { track_call_(TRACK_RECORD_, 0, TRACK_NULL_, 1, 0); }

/* Leaves out what is allocated until the next track_start, by any thread. */
TRACK_INLINE_ void track_stop(void) { track_call_(TRACK_RECORD_, 0, TRACK_NULL_, 0, 0); }

/* Names this moment, for `--since mark:LABEL` and `--at mark:LABEL`. */
TRACK_INLINE_ void track_mark(const char *label) { track_call_(TRACK_MARK_, 0, label, 0, 0); }

/* Stores the process's pointers as they are now, so that a report can tell lost blocks from reachable ones. It also sets
 * a mark, whose label is "scan" if `label` is null. All threads pause briefly, and the scan is stored as they run on. */
TRACK_INLINE_ void track_scan(const char *label) { track_call_(TRACK_SCAN_, 0, label, 0, 0); }

/* ---- Heaps ---- */

/* Heaps of one name are reported together. */
TRACK_INLINE_ track_heap track_heap_create(const char *name, enum track_kind kind) {
    return TRACK_CAST_(track_heap, track_call_(TRACK_HEAP_CREATE_, 0, name, TRACK_CAST_(uintptr_t, kind), 0));
}

/* Frees what it holds. */
TRACK_INLINE_ void track_heap_destroy(track_heap heap) { track_call_(TRACK_HEAP_DESTROY_, heap, TRACK_NULL_, 0, 0); }

/* Call it once the block is the caller's. A null address is ignored. */
TRACK_INLINE_ void track_alloc(track_heap heap, const void *p, size_t size) {
    track_call_(TRACK_ALLOC_, heap, p, size, 0);
}

/* Call it before another thread can be given the block. A null address is ignored. */
TRACK_INLINE_ void track_free(track_heap heap, const void *p) { track_call_(TRACK_FREE_, heap, p, 0, 0); }

/* One event, whatever the heap holds. */
TRACK_INLINE_ void track_free_all(track_heap heap) { track_call_(TRACK_FREE_ALL_, heap, TRACK_NULL_, 0, 0); }

/* The range may cut or span blocks. */
TRACK_INLINE_ void track_free_range(track_heap heap, const void *p, size_t size) {
    track_call_(TRACK_FREE_RANGE_, heap, p, size, 0);
}

/* The block keeps `new_size` bytes, and its tail becomes a block of the same site. */
TRACK_INLINE_ void track_split(track_heap heap, const void *p, size_t old_size, size_t new_size) {
    track_call_(TRACK_SPLIT_, heap, p, old_size, new_size);
}

/* Cells that were never handed out, but that a sweep will free. They weigh nothing, and each absorbs one free. */
TRACK_INLINE_ void track_unallocated(track_heap heap, const void *begin, const void *end, size_t cell) {
    track_call_(TRACK_UNALLOCATED_, heap, begin, TRACK_BITS_(uintptr_t, end), cell);
}

/* The block keeps its site and age. An occupant of `to` is freed. */
TRACK_INLINE_ void track_move(track_heap heap, const void *from, const void *to, size_t size) {
    track_call_(TRACK_MOVE_, heap, from, TRACK_BITS_(uintptr_t, to), size);
}

/* Names the block that starts at `p`. */
TRACK_INLINE_ void track_name(track_heap heap, const void *p, const char *name) {
    track_call_(TRACK_NAME_, heap, p, TRACK_BITS_(uintptr_t, name), 0);
}

/* Charges a copy to the blocks that the range covers. */
TRACK_INLINE_ void track_transfer(const void *p, size_t size, enum track_direction direction) {
    track_call_(TRACK_TRANSFER_, 0, p, size, TRACK_CAST_(uintptr_t, direction));
}

/* ---- Questions ---- */

/* Finds the smallest live block that holds `p`, and tells whether there is one. It needs TRACK_LOOKUP=1. */
TRACK_INLINE_ int track_find(const void *p, struct track_block *out) {
    if (out) __builtin_memset(out, 0, sizeof *out);
    return track_call_(TRACK_FIND_, 0, p, TRACK_BITS_(uintptr_t, out), 0) != 0;
}

/* What is live in a heap. It needs TRACK_LOOKUP=1. */
TRACK_INLINE_ void track_live(track_heap heap, struct track_counts *out) {
    if (out) out->blocks = out->bytes = 0;
    track_call_(TRACK_LIVE_, heap, out, 0, 0);
}

/* All that the calling thread has allocated in the ordinary heap while recording. Zero under sampling. */
TRACK_INLINE_ void track_thread_allocated(struct track_counts *out) {
    if (out) out->blocks = out->bytes = 0;
    track_call_(TRACK_THREAD_ALLOCATED_, 0, out, 0, 0);
}

#ifdef __cplusplus
}
#endif

#endif
