/* The state of an arena, which the allocator and the memory meter share. */
#ifndef RT_BASE_ARENA_TYPES_H
#define RT_BASE_ARENA_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* The bytes that each allocation takes in addition to its size. */
static constexpr int64_t RT_ARENA_BLOCK_OVERHEAD = 64;

/* See base/memory_meter.h. */
typedef struct rt_metered_bytes {
    int64_t linear;    /* in the trial fit */
    int64_t projected; /* in the full fit */
} rt_metered_bytes;

/* Initialize with {}. Not thread-safe. `failed` stays set after any failure, so that a sequence of
 * allocations needs one check. */
typedef struct rt_arena {
    struct rt_arena_block *blocks;
    int64_t bytes;                     /* total allocated */
    rt_metered_bytes meter_adjustment; /* by projections; undone when the arena is freed */
    bool failed;
} rt_arena;

#endif
