/* Assigns consecutive codes to distinct names. */
#ifndef RT_FRAME_NAME_INDEX_H
#define RT_FRAME_NAME_INDEX_H

#include "base/arena.h"

/* Initialize with {}, and free `arena`, which also records a failure and holds the names. */
typedef struct rt_name_index {
    rt_arena arena;
    int32_t count;
    const char **names; /* by code */
    int64_t slot_count; /* a power of 2, at least 2 * count */
    struct rt_name_slot *slots;
} rt_name_index;

/* Returns the code of a name of `length` bytes, or -1 if it is absent. */
int32_t rt_name_index_find(const rt_name_index *index, const char *name, int64_t length);
/* Returns the code of the name, and copies it if it is new. Returns -1 if an allocation fails. */
int32_t rt_name_index_insert(rt_name_index *index, const char *name, int64_t length);

#endif
