#ifdef __linux__
#define _DEFAULT_SOURCE /* NOLINT: the feature macro for madvise */
#include <sys/mman.h>
#endif

#include "base/arena.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/call.h"
#include "base/memory_meter.h"

static constexpr int ALIGNMENT = RT_ARENA_BLOCK_OVERHEAD;

struct rt_arena_block {
    struct rt_arena_block *next;
};

/* The large tables are read at random, and with small pages most reads would miss the TLB. */
static void advise_huge_pages(char *memory, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    const size_t page_size = 2 << 20, padding = -(uintptr_t)memory % page_size;
    if (bytes >= padding + page_size)
        (void)madvise(memory + padding, (bytes - padding) / page_size * page_size, MADV_HUGEPAGE);
#else
    (void)memory, (void)bytes;
#endif
}

void *rt_reallocate(void *memory, int64_t old_size, int64_t new_size)
{
    if (!rt_reserve_call_memory(new_size - old_size))
        return nullptr;
    void *resized = memory ? realloc(memory, (size_t)new_size) : malloc((size_t)new_size);
    if (!resized)
        rt_release_call_memory(new_size - old_size);
    return resized;
}

void *rt_alloc(rt_arena *arena, int64_t count, size_t size)
{
    size_t bytes = 0;
    struct rt_arena_block *block = nullptr;
    if (count >= 0 && !ckd_mul(&bytes, count, size) && bytes < PTRDIFF_MAX / 2)
        block = rt_reallocate(nullptr, 0, (int64_t)bytes + ALIGNMENT);
    if (!block) {
        arena->failed = true;
        return nullptr;
    }
    advise_huge_pages((char *)block, bytes);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->bytes += (int64_t)bytes + ALIGNMENT;
    static_assert(sizeof *block <= alignof(max_align_t), "the header must fit in the padding");
    return (char *)block + (ALIGNMENT - (uintptr_t)block % ALIGNMENT);
}

void *rt_alloc_zero(rt_arena *arena, int64_t count, size_t size)
{
    void *memory = rt_alloc(arena, count, size);
    return memory ? memset(memory, 0, (size_t)count * size) : nullptr;
}

void *rt_alloc_copy(rt_arena *arena, const void *source, int64_t count, size_t size)
{
    void *memory = rt_alloc(arena, count, size);
    if (memory && count > 0)
        memcpy(memory, source, (size_t)count * size);
    return memory;
}

char *rt_alloc_string(rt_arena *arena, const char *text)
{
    return text ? RT_NEW_COPY(arena, char, text, (int64_t)strlen(text) + 1) : nullptr;
}

void rt_arena_adopt(rt_arena *into, rt_arena *from)
{
    into->bytes += from->bytes;
    into->meter_adjustment.linear += from->meter_adjustment.linear;
    into->meter_adjustment.projected += from->meter_adjustment.projected;
    from->bytes = 0;
    from->meter_adjustment = (rt_metered_bytes){};
    while (from->blocks) {
        struct rt_arena_block *block = from->blocks;
        from->blocks = block->next;
        block->next = into->blocks;
        into->blocks = block;
    }
}

void rt_arena_free(rt_arena *arena)
{
    struct rt_arena_block *block = arena->blocks;
    if (block) {
        rt_release_call_memory(arena->bytes);
        rt_add_metered_bytes((rt_metered_bytes){-arena->meter_adjustment.linear,
                                                -arena->meter_adjustment.projected});
    }
    *arena = (rt_arena){};
    while (block) {
        struct rt_arena_block *next = block->next;
        free(block);
        block = next;
    }
}
