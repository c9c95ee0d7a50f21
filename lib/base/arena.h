/* Allocations that are freed together. All of the library's memory comes from malloc and realloc.
 */
#ifndef RT_BASE_ARENA_H
#define RT_BASE_ARENA_H

#include "base/arena_types.h"
#include "base/min_max.h"

/* realloc, charged to the memory limit of the current call. Whoever frees the result passes its
 * size to rt_release_call_memory. */
void *rt_reallocate(void *memory, int64_t old_size, int64_t new_size);

/* Allocates count x size bytes, aligned for any vector. nullptr on failure, overflow or count < 0.
 */
void *rt_alloc(rt_arena *arena, int64_t count, size_t size);
void *rt_alloc_zero(rt_arena *arena, int64_t count, size_t size);
void *rt_alloc_copy(rt_arena *arena, const void *source, int64_t count, size_t size);
/* Returns a copy of `text`, or nullptr if `text` is nullptr. */
char *rt_alloc_string(rt_arena *arena, const char *text);
/* Moves the allocations of `from` into `into`. */
void rt_arena_adopt(rt_arena *into, rt_arena *from);
/* Frees everything and leaves an empty arena. The arena may live in one of its own blocks. */
void rt_arena_free(rt_arena *arena);

#define RT_NEW(arena, type, count) ((type *)rt_alloc(arena, count, sizeof(type)))
#define RT_NEW_ZERO(arena, type, count) ((type *)rt_alloc_zero(arena, count, sizeof(type)))
#define RT_NEW_COPY(arena, type, source, count) \
    ((type *)rt_alloc_copy(arena, source, count, sizeof(type)))

#endif
