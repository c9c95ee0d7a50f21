/* Sorts each lane of an array of vectors independently, by a bitonic network (Batcher 1968) whose
 * short-range steps stay in registers. */

/* The number of vectors that are sorted in registers. */
static constexpr int SORT_BLOCK_SIZE = 16;

RT_INLINE void compare_exchange(vi *low, vi *high)
{
    vi a = *low, b = *high;
    *low = v_min(a, b);
    *high = v_max(a, b);
}

/* Sorts a bitonic sequence of `count` vectors, for a power of 2 up to 16. */
RT_INLINE void sort_bitonic(vi *v, int count)
{
    UNROLLED for (int shift = 3; shift >= 0; shift--)
    {
        UNROLLED for (int i = 0; i < count; i++) if (1 << shift < count && !(i >> shift & 1))
            compare_exchange(&v[i], &v[i + (1 << shift)]);
    }
}

RT_INLINE void sort_8(vi *v)
{
    static const uint8_t pairs[19][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6},
                                         {5, 7}, {1, 2}, {5, 6}, {0, 4}, {1, 5}, {2, 6}, {3, 7},
                                         {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
    UNROLLED for (int i = 0; i < 19; i++) compare_exchange(&v[pairs[i][0]], &v[pairs[i][1]]);
}

RT_INLINE void sort_16(vi *v)
{
    sort_8(v);
    sort_8(v + 8);
    UNROLLED for (int i = 0; i < 8; i++) compare_exchange(&v[i], &v[15 - i]);
    sort_bitonic(v, 8);
    sort_bitonic(v + 8, 8);
}

typedef enum block_operation : uint8_t { SORT_8, SORT_16, SORT_BITONIC_16 } block_operation;

RT_INLINE void sort_block_in_registers(vi *keys, block_operation operation)
{
    vi v[16];
    int count = operation == SORT_8 ? 8 : 16;
    UNROLLED for (int i = 0; i < count; i++) v[i] = keys[i];
    if (operation == SORT_8)
        sort_8(v);
    else if (operation == SORT_16)
        sort_16(v);
    else
        sort_bitonic(v, 16);
    UNROLLED for (int i = 0; i < count; i++) keys[i] = v[i];
}

/* Merges the sorted runs keys[0, half) and keys[half, count), in whole blocks of 16. Every step
 * puts the smaller key first, so the keys that a full network would have past `count` never move.
 */
static void merge_runs(vi *keys, int64_t half, int64_t count)
{
    for (int64_t i = half; i < count; i += 16) {
        UNROLLED for (int j = 0; j < 16; j++)
            compare_exchange(&keys[2 * half - 1 - i - j], &keys[i + j]);
    }
    for (int64_t gap = half / 2; gap >= 16; gap /= 2)
        for (int64_t i = gap; i < count; i = (i + 16) | gap) {
            UNROLLED for (int j = 0; j < 16; j++)
                compare_exchange(&keys[i - gap + j], &keys[i + j]);
        }
    for (int64_t i = 0; i < count; i += 16)
        sort_block_in_registers(keys + i, SORT_BITONIC_16);
}

/* `keys` has capacity for size + SORT_BLOCK_SIZE vectors. */
static void sort_lanes(vi *keys, int64_t size)
{
    int64_t padded_size = (size + 15) & ~(int64_t)15;
    UNROLLED for (int i = 0; i < 8; i++) keys[size + i] = v_broadcast(INT32_MAX);
    if (size <= 8) {
        sort_block_in_registers(keys, SORT_8);
        return;
    }
    for (int i = 8; size > 16 && i < 16; i++)
        keys[size + i] = v_broadcast(INT32_MAX);
    /* Runs merge as soon as they are complete, while they are still in cache. */
    for (int64_t end = 16; end <= padded_size; end += 16) {
        sort_block_in_registers(keys + end - 16, SORT_16);
        for (int64_t half = 16; half < end && (end == padded_size || !(end & half)); half *= 2) {
            int64_t begin = (end - 1) & ~(2 * half - 1);
            if (begin + half < end)
                merge_runs(keys + begin, half, end - begin);
        }
    }
}
