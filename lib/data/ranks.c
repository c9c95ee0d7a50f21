#include "data/ranks.h"

#include "base/parallel.h"
#include "base/sort.h"

typedef struct ranking_job {
    rt_feature_view features;
    const rtree_schema *schema;
    rt_ranks *ranks;
    rt_sort_item *sort_items; /* 2 x row count for each worker */
    int32_t *codes;           /* column-major */
} ranking_job;

[[nodiscard]] static rtree_status rank_feature(void *context, int worker, int64_t feature)
{
    const ranking_job *job = context;
    const rt_feature_view features = job->features;
    int64_t row_count = features.row_count;
    rt_sort_item *items = job->sort_items + 2 * row_count * worker;
    for (int32_t row = 0; row < row_count; row++)
        items[row] =
            (rt_sort_item){rt_get_sort_key(rt_feature_view_get(&features, row, feature)), row};
    rt_sort_items(items, items + row_count, row_count);

    int32_t *sorted = job->ranks->sorted + feature * row_count;
    int32_t *codes = job->codes + feature * row_count, code = 0;
    uint64_t previous_key = 0; /* the key of a missing value */
    for (int64_t i = 0; i < row_count; i++) {
        bool is_new_value = items[i].key != previous_key;
        previous_key = items[i].key;
        code += is_new_value;
        codes[items[i].index] = code;
        sorted[i] = items[i].index << RT_ENTRY_SHIFT | (code == 0 ? RT_ENTRY_MISSING : 0) |
                    (is_new_value ? RT_ENTRY_NEW_VALUE : 0);
    }
    job->ranks->feature_ranks[feature] =
        (rt_feature_ranks){.code_count = code + 1,
                           .level_count = job->schema->features[feature].level_count,
                           .has_ties = code < row_count,
                           .has_missing = items[0].key == 0,
                           .is_constant = items[0].key == previous_key};
    return RTREE_OK;
}

static void transpose_codes(const int32_t *column_major, int64_t row_count, int64_t feature_count,
                            int32_t *row_major)
{
    constexpr int BLOCK_ROWS = 16;
    for (int64_t first = 0; first < row_count; first += BLOCK_ROWS)
        for (int64_t feature = 0; feature < feature_count; feature++)
            for (int64_t row = first; row < rt_min(row_count, first + BLOCK_ROWS); row++)
                row_major[row * feature_count + feature] = column_major[feature * row_count + row];
}

rtree_status rt_ranks_create(const rtree_data *data, const rtree_options *options, rt_arena *arena,
                             rt_ranks *ranks, rtree_error *err)
{
    int64_t row_count = data->x.rows, feature_count = data->x.cols;
    RT_TRY(rt_check_dense_copy(&data->x, row_count, "a single tree or a random forest (stages=1)",
                               err));
    int64_t value_count = row_count * feature_count;
    *ranks = (rt_ranks){.row_count = row_count,
                        .feature_count = feature_count,
                        .codes = RT_NEW(arena, int32_t, value_count + RT_PADDING),
                        .sorted = RT_NEW(arena, int32_t, value_count + RT_PADDING),
                        .feature_ranks = RT_NEW(arena, rt_feature_ranks, feature_count)};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_data_check_features(data, err));
    memset(ranks->codes + value_count, 0, RT_PADDING * sizeof(int32_t));
    memset(ranks->sorted + value_count, 0, RT_PADDING * sizeof(int32_t));

    rt_arena scratch = {};
    int worker_count = rt_choose_worker_count(rt_get_execution(options), feature_count,
                                              20.0 * (double)value_count);
    ranking_job job = {rt_feature_view_wrap_matrix(&data->x, true), &data->schema, ranks,
                       RT_NEW(&scratch, rt_sort_item, 2 * row_count * worker_count),
                       RT_NEW(&scratch, int32_t, value_count)};
    rtree_status status = scratch.failed
                              ? rt_set_out_of_memory(err)
                              : rt_parallel_for(rt_get_execution(options), "sorting", worker_count,
                                                feature_count, rank_feature, &job, err);
    if (status == RTREE_OK)
        transpose_codes(job.codes, row_count, feature_count, ranks->codes);
    rt_arena_free(&scratch);
    RT_TRY(status);
    bool has_missing = false;
    for (int64_t feature = 0; feature < feature_count; feature++)
        has_missing |= ranks->feature_ranks[feature].has_missing;
    /* Every tree traverses training rows, which is fastest if they are packed. */
    ranks->features = rt_feature_view_wrap_packed(rt_matrix_pack(&data->x, arena), row_count,
                                                  feature_count, has_missing);
    ranks->masks =
        rt_split_masks_create(ranks->feature_ranks, ranks->codes, row_count, feature_count, arena);
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}
