#include "data/duplicates.h"

#include "base/call.h"
#include "data/coincidences.h"
#include "math/random.h"
#include "options/sample_params.h"

/* A larger table is first screened on samples of about this many rows. */
static constexpr int SCREENED_ROW_COUNT = 1 << 15;

static bool has_positive_weight(const rtree_data *data, int64_t row)
{
    return rt_get_weight(data->roles[RT_ROLE_WEIGHT].values, row) > 0;
}

/* Returns the hash of `row`. Calls visit the rows in order from 0, with the same `hashes`. */
static uint64_t get_next_hash(const rt_row_columns *columns, int64_t row, uint64_t *hashes)
{
    uint64_t index = (uint64_t)row % RT_HASH_BLOCK_ROWS;
    if (index == 0)
        rt_hash_row_block(columns, row, hashes);
    return hashes[index];
}

/* Looks for equal rows in the union of two samples, in constant memory. One selects rows by their
 * hash, so it has all the copies of a row or none. The other selects them by position, so it finds
 * a single row with many copies. */
[[nodiscard]] static rtree_status screen_for_equal_rows(const rtree_data *data, rt_arena *scratch,
                                                        bool *has_equal_rows, rtree_error *err)
{
    constexpr int CAPACITY = 3 * SCREENED_ROW_COUNT;
    int64_t active_row_count = 0, count = 0;
    for (int64_t row = 0; row < data->x.rows; row++)
        active_row_count += has_positive_weight(data, row);
    *has_equal_rows = true;
    if (active_row_count <= CAPACITY)
        return RTREE_OK;
    uint64_t *keys = RT_NEW(scratch, uint64_t, CAPACITY);
    int32_t *first_indices = RT_NEW(scratch, int32_t, CAPACITY);
    rt_row_columns columns = rt_get_row_columns(data, scratch);
    if (scratch->failed)
        return rt_set_out_of_memory(err);
    uint64_t max_key = UINT64_MAX / (uint64_t)active_row_count * SCREENED_ROW_COUNT, position = 0;
    uint64_t hashes[RT_HASH_BLOCK_ROWS];
    for (int64_t row = 0, row_count = data->x.rows; row < row_count && count < CAPACITY; row++) {
        uint64_t key = get_next_hash(&columns, row, hashes);
        if (!has_positive_weight(data, row))
            continue;
        keys[count] = key;
        position += 0x9e3779b97f4a7c15U;
        count += (key < position ? key : position) <= max_key;
    }
    int64_t distinct_count = rt_group_keys(keys, count, first_indices);
    *has_equal_rows = distinct_count < count;
    return distinct_count < 0 ? rt_set_out_of_memory(err) : RTREE_OK;
}

/* The rows of positive weight, grouped by equality. */
typedef struct row_grouping {
    int64_t group_count;
    int32_t *group_indices; /* by active row */
    rt_row_group *groups;   /* nullptr if all rows differ */
} row_grouping;

[[nodiscard]] static rtree_status group_equal_rows(const rtree_data *data, rt_arena *scratch,
                                                   row_grouping *grouping, rtree_error *err)
{
    rt_arena key_arena = {};
    rt_row_columns columns = rt_get_row_columns(data, &key_arena);
    uint64_t *keys = key_arena.failed ? nullptr : RT_NEW(&key_arena, uint64_t, data->x.rows);
    int32_t *indices = RT_NEW(scratch, int32_t, data->x.rows);
    int64_t count = 0;
    uint64_t hashes[RT_HASH_BLOCK_ROWS];
    for (int64_t row = 0; keys && row < data->x.rows; row++) {
        keys[count] = get_next_hash(&columns, row, hashes);
        count += has_positive_weight(data, row);
    }
    int64_t group_count = keys && indices ? rt_group_keys(keys, count, indices) : -1;
    rt_arena_free(&key_arena);
    if (group_count == count)
        return RTREE_OK;
    rt_row_group *groups = RT_NEW(scratch, rt_row_group, group_count);
    if (!groups)
        return rt_set_out_of_memory(err);
    *grouping = (row_grouping){group_count, indices, groups};
    for (int32_t row = 0, i = 0, next_group = 0; row < data->x.rows; row++) {
        if (!has_positive_weight(data, row))
            continue;
        if (indices[i] == i)
            groups[next_group] = (rt_row_group){.first_row = row, .has_copies = true};
        indices[i] = indices[i] == i ? next_group++ : indices[indices[i]];
        groups[indices[i++]].row_count++;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status list_original_rows(const rtree_data *data,
                                                     const row_grouping *grouping, rt_arena *arena,
                                                     rt_duplicates *duplicates, rtree_error *err)
{
    for (int64_t g = 0; g < grouping->group_count; g++)
        if (grouping->groups[g].has_copies)
            duplicates->copy_count += grouping->groups[g].row_count - 1;
    if (duplicates->copy_count == 0)
        return RTREE_OK;
    int32_t *original_rows = RT_NEW(arena, int32_t, data->x.rows);
    if (!original_rows)
        return rt_set_out_of_memory(err);
    for (int32_t row = 0, i = 0; row < data->x.rows; row++) {
        const rt_row_group *group = has_positive_weight(data, row)
                                        ? &grouping->groups[grouping->group_indices[i++]]
                                        : nullptr;
        original_rows[row] = group && group->has_copies ? group->first_row : row;
    }
    duplicates->original_rows = original_rows;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status detect_duplicates(const rtree_data *data,
                                                    rt_duplicate_policy policy, rt_arena *scratch,
                                                    rt_arena *arena, rt_duplicates *duplicates,
                                                    rtree_error *err)
{
    bool has_equal_rows = true;
    if (policy == RT_DUPLICATES_AUTO)
        RT_TRY(screen_for_equal_rows(data, scratch, &has_equal_rows, err));
    rt_arena_free(scratch);
    row_grouping grouping = {};
    if (has_equal_rows)
        RT_TRY(group_equal_rows(data, scratch, &grouping, err));
    if (!grouping.groups)
        return RTREE_OK;
    if (policy == RT_DUPLICATES_AUTO)
        RT_TRY(rt_classify_row_groups(data, grouping.groups, grouping.group_count, err));
    return list_original_rows(data, &grouping, arena, duplicates, err);
}

rtree_status rt_find_duplicates(const rtree_data *data, const rtree_options *options,
                                rt_arena *arena, rt_duplicates *duplicates, rtree_error *err)
{
    rt_duplicate_policy policy = rt_parse_sample_params(options).duplicate_policy;
    bool was_resolved = data->duplicates.is_resolved;
    *duplicates = was_resolved ? data->duplicates : RT_NO_DUPLICATES;
    if (was_resolved || policy == RT_DUPLICATES_INDEPENDENT)
        return RTREE_OK;
    rt_arena scratch = {};
    rtree_status status = detect_duplicates(data, policy, &scratch, arena, duplicates, err);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rtree_data_count_duplicates(const rtree_data *data, const rtree_options *options,
                                         int64_t *count, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(count);
    *count = 0;
    RT_REQUIRE(data);
    rt_arena arena = {};
    rt_duplicates duplicates;
    rtree_status status = rt_find_duplicates(data, options, &arena, &duplicates, err);
    rt_arena_free(&arena);
    *count = status == RTREE_OK ? duplicates.copy_count : 0;
    return status;
}
