/* Builds and partitions sorted lists, with consecutive entries in the lanes of a vector. */
#include "tree/split/common/sorted_lists.h"

/* Entries whose table values are gathered at once, and stay in the L1 cache until they are used. */
static constexpr int CHUNK_SIZE = 512;

/* Moves the RT_ENTRY_NEW_VALUE flag of each dropped entry to the next kept one. Adding 1 inside a
 * run of dropped lanes carries to the lane after the run, or out of the vector into *carry. */
RT_INLINE vi propagate_new_value_flags(vi entries, unsigned flagged, unsigned kept, unsigned *carry)
{
    unsigned dropped = ~kept & ALL_LANES, sum = (flagged & dropped) + dropped + *carry;
    *carry = sum >> LANES;
    return v_select(m_from_bits(sum), entries | RT_ENTRY_NEW_VALUE, entries);
}

/* Replaces each of a constant `count` of indices by its entry in `table`. Scalar loads are faster
 * than gather instructions. */
RT_INLINE void replace_indices(const int32_t *table, int32_t *values, int count)
{
    UNROLLED for (int j = 0; j < count; j++) values[j] =
        prevent_vectorization(table[(uint32_t)values[j]]);
}

/* Sets values[i] = table[entries[i] >> shift] for i < count, rounded up to a multiple of 16. In a
 * separate loop, the loads do not wait for stores whose addresses are not yet known. */
RT_INLINE void gather_values(const int32_t *table, const int32_t *entries, int shift, int64_t count,
                             int32_t *values)
{
    for (int64_t i = 0; i < count; i += 16) {
        UNROLLED for (int j = 0; j < 16; j += LANES)
            v_store(values + i + j, v_load(entries + i + j) >> shift);
    }
    for (int64_t i = 0; i < count; i += 16)
        replace_indices(table, values + i, 16);
}

/* Returns the table values of the vector of entries at `index`. Calls start at index 0 and advance
 * by LANES, with the same `chunk` of CHUNK_SIZE elements. */
RT_INLINE vi gather_next_vector(const int32_t *table, const int32_t *entries, int64_t index,
                                int64_t count, int32_t *chunk)
{
    if (index % CHUNK_SIZE == 0)
        gather_values(table, entries + index, RT_ENTRY_SHIFT, rt_min(count - index, CHUNK_SIZE),
                      chunk);
    return v_load(chunk + index % CHUNK_SIZE);
}

RT_INLINE vi replace_entry_ids(vi entries, vi ids)
{
    return ids << RT_ENTRY_SHIFT | (entries & (RT_ENTRY_NEW_VALUE | RT_ENTRY_MISSING));
}

/* Copies to `output` the entries of `sorted` whose rows are in the tree. Without a bitmap, it also
 * replaces their rows by IDs. */
RT_INLINE void filter_entries(const rt_sorted_lists *lists, const int32_t *sorted, bool has_ties,
                              bool has_bitmap, int32_t *output)
{
    alignas(64) int32_t chunk[CHUNK_SIZE];
    unsigned carry = 0;
    for (int64_t remaining = lists->context->ranks->row_count; remaining > 0;
         remaining -= CHUNK_SIZE, sorted += CHUNK_SIZE) {
        int64_t count = rt_min(remaining, CHUNK_SIZE);
        gather_values(has_bitmap ? lists->root_bitmap : lists->root_ids, sorted,
                      RT_ENTRY_SHIFT + (has_bitmap ? 5 : 0), count, chunk);
        for (int64_t i = 0; i < count; i += LANES) {
            vi entries = v_load(sorted + i), values = v_load(chunk + i);
            unsigned kept =
                m_to_bits(has_bitmap ? m_test_bit(values >> (entries >> RT_ENTRY_SHIFT & 31), 1)
                                     : m_greater(values, v_broadcast(-1)));
            if (__builtin_expect(count - i < LANES, 0))
                kept &= get_prefix_lane_bits(count - i);
            if (has_ties)
                entries = propagate_new_value_flags(
                    entries, m_to_bits(m_test_bit(entries, RT_ENTRY_NEW_VALUE)), kept, &carry);
            if (!has_bitmap)
                entries = replace_entry_ids(entries, values);
            v_compress_store(output, entries, kept);
            output += count_lanes(kept);
        }
    }
    v_store(output, (vi){});
}

static void renumber_entries(const int32_t *table, int32_t *entries, int64_t size)
{
    alignas(64) int32_t chunk[CHUNK_SIZE];
    vi saved_tail = v_load(entries + size);
    for (int64_t i = 0; i < size; i += LANES) {
        vi ids = gather_next_vector(table, entries, i, size, chunk);
        v_store(entries + i, replace_entry_ids(v_load(entries + i), ids));
    }
    v_store(entries + size, saved_tail);
}

static void build_root_list(const rt_sorted_lists *lists, int32_t list)
{
    const rt_ranks *ranks = lists->context->ranks;
    int32_t feature = lists->features[list], *entries = rt_sorted_lists_get_entries(lists, list, 0);
    const int32_t *sorted = ranks->sorted + feature * ranks->row_count;
    if (lists->root_bitmap) {
        filter_entries(lists, sorted, lists->has_ties[list], true, entries);
        renumber_entries(lists->root_ids, entries, lists->root_row_count);
    } else {
        filter_entries(lists, sorted, lists->has_ties[list], false, entries);
    }
}

/* The output of one side of a partition. */
typedef struct partition_side {
    int32_t *entries, *gradients;
    int64_t count;
    unsigned carry; /* see propagate_new_value_flags */
} partition_side;

/* The options of a partition, which are compile-time constants. */
typedef struct partition_mode {
    bool has_ties, writes_gradients, keeps_left, keeps_right;
} partition_mode;

RT_INLINE void append_entries(partition_side *side, vi entries, vi tagged, unsigned kept,
                              partition_mode mode)
{
    if (mode.has_ties)
        entries = propagate_new_value_flags(
            entries, m_to_bits(m_test_bit(entries, RT_ENTRY_NEW_VALUE)), kept, &side->carry);
    v_compress_store(side->entries + side->count, entries, kept);
    if (mode.writes_gradients)
        v_compress_store(side->gradients + side->count, v_halve(tagged), kept);
    side->count += count_lanes(kept);
}

RT_INLINE void partition_vector(partition_side *left, partition_side *right, vi entries, vi tagged,
                                unsigned valid, partition_mode mode)
{
    unsigned goes_right = m_to_bits(m_greater((vi){}, tagged << 31));
    if (mode.keeps_left)
        append_entries(left, entries, tagged, ~goes_right & valid, mode);
    if (mode.keeps_right)
        append_entries(right, entries, tagged, valid == ALL_LANES ? goes_right : goes_right & valid,
                       mode);
}

/* Stably partitions `entries` in place, by the sides in tagged_gradients. A side that is not kept
 * gets arbitrary entries. Can write each side's first fixed-point gradients to gradients[side], in
 * entry order. */
RT_INLINE void partition_entries(const rt_sorted_lists *lists, int32_t *entries, int64_t size,
                                 int32_t *const *gradients, partition_mode mode)
{
    alignas(64) int32_t chunk[CHUNK_SIZE];
    partition_side left = {entries, mode.writes_gradients ? gradients[0] : nullptr, 0, 0};
    partition_side right = {lists->context->scratch, mode.writes_gradients ? gradients[1] : nullptr,
                            0, 0};
    vi saved_tail = v_load(entries + size);
    for (int64_t first = 0; first < size; first += CHUNK_SIZE) {
        const int32_t *source = entries + first;
        int64_t count = rt_min(size - first, CHUNK_SIZE), last = (count - 1) & -LANES;
        gather_values(lists->tagged_gradients, source, RT_ENTRY_SHIFT, count, chunk);
        for (int64_t i = 0; i < last; i += LANES)
            partition_vector(&left, &right, v_load(source + i), v_load(chunk + i), ALL_LANES, mode);
        partition_vector(&left, &right, v_load(source + last), v_load(chunk + last),
                         get_prefix_lane_bits(count - last), mode);
    }
    for (int64_t i = 0; i < right.count; i += LANES)
        v_store(entries + size - right.count + i, v_load(right.entries + i));
    v_store(entries + size, saved_tail);
}

/* Calls the specialisation of partition_entries that suits the feature of `list`. */
RT_INLINE void partition_list_in_mode(const rt_sorted_lists *lists, int32_t list, int32_t begin,
                                      int64_t size, int32_t *const *gradients, partition_mode mode)
{
    int32_t *entries = rt_sorted_lists_get_entries(lists, list, begin);
    partition_mode tied_mode = mode;
    tied_mode.has_ties = true;
    if (lists->has_ties[list])
        partition_entries(lists, entries, size, gradients, tied_mode);
    else
        partition_entries(lists, entries, size, gradients, mode);
}

static void partition_list(const rt_sorted_lists *lists, int32_t list, int32_t begin, int64_t size)
{
    partition_list_in_mode(lists, list, begin, size, nullptr,
                           (partition_mode){.keeps_left = true, .keeps_right = true});
}
