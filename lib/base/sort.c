#include "base/sort.h"

static constexpr int INSERTION_SORT_MAX = 24;
static constexpr int DIGIT_BITS = 11;

static void insertion_sort(rt_sort_item *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        rt_sort_item item = items[i];
        int64_t j = i;
        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
    }
}

/* Moves the items into buckets by the leading bits of key - min_key, and returns the shift that
 * gives an item's bucket. Not inlined, so that the counts are not part of each recursive stack
 * frame. */
__attribute__((noinline)) static int distribute_into_buckets(rt_sort_item *items,
                                                             rt_sort_item *scratch_items,
                                                             int64_t count, uint64_t min_key,
                                                             uint64_t range)
{
    int bits = (int)rt_min(DIGIT_BITS, 64 - __builtin_clzll((uint64_t)count));
    int shift = (int)rt_max(0, 64 - __builtin_clzll(range) - bits);
    int64_t bucket_count = (int64_t)(range >> shift) + 1;
    int32_t next[(1 << DIGIT_BITS) + 1];
    memset(next, 0, (size_t)(bucket_count + 1) * sizeof *next);
    for (int64_t i = 0; i < count; i++)
        next[((items[i].key - min_key) >> shift) + 1]++;
    for (int64_t bucket = 1; bucket < bucket_count; bucket++)
        next[bucket] += next[bucket - 1];
    for (int64_t i = 0; i < count; i++)
        scratch_items[next[(items[i].key - min_key) >> shift]++] = items[i];
    memcpy(items, scratch_items, (size_t)count * sizeof *items);
    return shift;
}

/* Leaves every item within INSERTION_SORT_MAX of its sorted index. Each level consumes at least 5
 * of the 64 bits, which bounds the recursion. */
static void sort_into_short_runs(rt_sort_item *items, rt_sort_item *scratch_items,
                                 int64_t count) /* NOLINT(misc-no-recursion) */
{
    uint64_t min_key = UINT64_MAX, max_key = 0;
    for (int64_t i = 0; i < count; i++) {
        min_key = items[i].key < min_key ? items[i].key : min_key;
        max_key = items[i].key > max_key ? items[i].key : max_key;
    }
    if (min_key == max_key)
        return;
    int shift = distribute_into_buckets(items, scratch_items, count, min_key, max_key - min_key);
    for (int64_t begin = 0; shift > 0 && begin + INSERTION_SORT_MAX < count;) {
        uint64_t bucket = (items[begin].key - min_key) >> shift;
        int64_t end = begin + INSERTION_SORT_MAX;
        if ((items[end].key - min_key) >> shift != bucket) {
            begin++;
            continue;
        }
        while (end < count && (items[end].key - min_key) >> shift == bucket)
            end++;
        sort_into_short_runs(items + begin, scratch_items, end - begin);
        begin = end;
    }
}

void rt_sort_items(rt_sort_item *items, rt_sort_item *scratch_items, int64_t count)
{
    if (count > INSERTION_SORT_MAX)
        sort_into_short_runs(items, scratch_items, count);
    insertion_sort(items, count);
}

int32_t *rt_argsort(const double *values, int64_t stride, int64_t count, rt_arena *arena)
{
    rt_arena scratch = {};
    int32_t *order = RT_NEW(arena, int32_t, count);
    rt_sort_item *items = RT_NEW(&scratch, rt_sort_item, 2 * count);
    if (!order || !items) {
        arena->failed = true;
        rt_arena_free(&scratch);
        return nullptr;
    }
    for (int64_t i = 0; i < count; i++)
        items[i] = (rt_sort_item){rt_get_sort_key(values[i * stride]), (int32_t)i};
    rt_sort_items(items, items + count, count);
    for (int64_t i = 0; i < count; i++)
        order[i] = items[i].index;
    rt_arena_free(&scratch);
    return order;
}
