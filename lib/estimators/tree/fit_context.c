#include "estimators/tree/fit_context.h"

#include <string.h>

#include "math/random.h"
#include "nuisance/nuisance.h"

[[nodiscard]] static rtree_status prepare_features(rt_tree_fit_context *context, bool with_ranks)
{
    const rtree_data *data = context->data;
    if (with_ranks)
        return rt_ranks_create(data, context->params->options, &context->arena, &context->ranks,
                               context->err);
    RT_TRY(rt_check_dense_copy(&data->x, data->x.rows, "a single tree", context->err));
    RT_TRY(rt_data_check_features(data, context->err));
    const double *values = rt_matrix_pack(&data->x, &context->arena);
    if (!values)
        return rt_set_out_of_memory(context->err);
    context->ranks = (rt_ranks){
        .feature_count = data->x.cols,
        .features = rt_feature_view_wrap_packed(values, data->x.rows, data->x.cols, true)};
    return RTREE_OK;
}

rtree_status rt_tree_fit_context_init(rt_tree_fit_context *context, const rtree_data *data,
                                      const rt_single_tree_params *params, bool with_ranks,
                                      rtree_error *err)
{
    *context = (rt_tree_fit_context){.data = data, .params = params, .err = err};
    const rtree_options *options = params->options;
    rt_arena *arena = &context->arena;
    const rt_score_type *type = nullptr;
    rtree_data centred_data;
    RT_TRY(rt_score_find_type(options, &type, err));
    RT_TRY(rt_sample_create(data, options, arena, &context->sample, err));
    RT_TRY(prepare_features(context, with_ranks));
    RT_TRY(rt_estimate_nuisances(data, type, with_ranks ? &context->ranks : nullptr, options, arena,
                                 &centred_data, err));
    RT_TRY(rt_score_create(&centred_data, &context->sample, options, arena, &context->score, err));

    int32_t *rows = RT_NEW(arena, int32_t, context->sample.active_row_count);
    if (!rows)
        return rt_set_out_of_memory(err);
    context->active_rows.indices = rows;
    for (int32_t i = 0; i < data->x.rows; i++) {
        int32_t row = context->score.sorted_rows ? context->score.sorted_rows[i] : i;
        if (rt_get_weight(context->sample.weight, row) > 0)
            rows[context->active_rows.count++] = row;
    }
    return RTREE_OK;
}

bool rt_is_mean_score(const rt_score_type *type)
{
    return strcmp(type->name, "mean") == 0;
}

bool rt_is_least_squares_score(const rt_score_type *type)
{
    return rt_is_mean_score(type) || strcmp(type->name, "probability") == 0;
}

bool rt_is_single_tree_honest(const rt_score_type *type, const rt_single_tree_params *params)
{
    return params->has_honesty ? params->honesty : !rt_is_least_squares_score(type);
}

rtree_status rt_assign_rows_to_leaves(const rt_tree_fit_context *context,
                                      const rt_tree_structure *structure, rt_row_list rows,
                                      rt_arena *arena, rt_leaf_assignment *assignment)
{
    int32_t *leaf = RT_NEW(arena, int32_t, rows.count);
    if (!leaf)
        return rt_set_out_of_memory(context->err);
    rt_tree_find_leaves(structure, &context->ranks.features, rows.indices, rows.count, leaf);
    *assignment = (rt_leaf_assignment){*structure, rows, leaf};
    return RTREE_OK;
}

rtree_status rt_sum_node_weights(const rt_tree_fit_context *context,
                                 const rt_tree_structure *structure, rt_row_list rows,
                                 rt_arena *arena, double **out)
{
    rt_leaf_assignment assignment;
    RT_TRY(rt_assign_rows_to_leaves(context, structure, rows, arena, &assignment));
    double *weight = *out = RT_NEW_ZERO(arena, double, rt_count_nodes(structure));
    if (!weight)
        return rt_set_out_of_memory(context->err);
    for (int64_t i = 0; i < rows.count; i++)
        weight[structure->split_count + assignment.leaf_indices[i]] +=
            rt_get_weight(context->sample.weight, rows.indices[i]);
    for (int32_t split = structure->split_count - 1; split >= 0; split--)
        weight[split] = weight[rt_get_child_index(structure, split, 0)] +
                        weight[rt_get_child_index(structure, split, 1)];
    return RTREE_OK;
}

/* Replaces each nonzero entry of unit_index by its index in a random permutation of those entries
 * (inside-out Fisher-Yates), and returns their count. shuffled_units is a workspace. */
static int32_t shuffle_units(int32_t *unit_index, int64_t unit_count, int32_t *shuffled_units,
                             rt_random random)
{
    int32_t count = 0;
    for (int32_t unit = 0; unit < unit_count; unit++)
        if (unit_index[unit]) {
            int32_t slot = rt_random_below(&random, count + 1);
            shuffled_units[count] = unit;
            shuffled_units[count++] = shuffled_units[slot];
            shuffled_units[slot] = unit;
        }
    for (int32_t i = 0; i < count; i++)
        unit_index[shuffled_units[i]] = i;
    return count;
}

rtree_status rt_permute_units(const rt_tree_fit_context *context, rt_row_list rows,
                              const char *purpose, rt_arena *arena,
                              rt_unit_permutation *permutation)
{
    const rt_sample *sample = &context->sample;
    rt_arena scratch = {};
    int32_t *index_by_unit = RT_NEW_ZERO(&scratch, int32_t, sample->unit_count);
    int32_t *unit_index = RT_NEW(arena, int32_t, rows.count);
    if (index_by_unit && unit_index) {
        for (int64_t i = 0; i < rows.count; i++)
            index_by_unit[sample->unit_of_row[rows.indices[i]]] = 1;
        rt_random random = rt_random_create_stream(context->params->seed, purpose, 0);
        *permutation = (rt_unit_permutation){
            rows, shuffle_units(index_by_unit, sample->unit_count, unit_index, random), unit_index};
        for (int64_t i = 0; i < rows.count; i++)
            unit_index[i] = index_by_unit[sample->unit_of_row[rows.indices[i]]];
    }
    rt_arena_free(&scratch);
    return index_by_unit && unit_index ? RTREE_OK : rt_set_out_of_memory(context->err);
}

rtree_status rt_split_permuted_rows(const rt_unit_permutation *permutation, int64_t from,
                                    int64_t to, rt_arena *arena, rt_row_list *inside,
                                    rt_row_list *outside, rtree_error *err)
{
    int64_t count = permutation->rows.count, inside_count = 0;
    int32_t *rows = RT_NEW(arena, int32_t, count);
    if (!rows)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < count; i++)
        inside_count += permutation->unit_index[i] >= from && permutation->unit_index[i] < to;
    int64_t next[] = {inside_count, 0};
    for (int64_t i = 0; i < count; i++)
        rows[next[permutation->unit_index[i] >= from && permutation->unit_index[i] < to]++] =
            permutation->rows.indices[i];
    *inside = (rt_row_list){rows, inside_count};
    *outside = (rt_row_list){rows + inside_count, count - inside_count};
    return RTREE_OK;
}

rtree_status rt_split_rows_randomly(const rt_tree_fit_context *context, rt_row_list rows,
                                    double fraction, const char *purpose, rt_arena *arena,
                                    rt_row_list *first, rt_row_list *second)
{
    rt_unit_permutation permutation;
    RT_TRY(rt_permute_units(context, rows, purpose, arena, &permutation));
    int64_t unit_count =
        rt_min(llround(fraction * (double)permutation.unit_count), permutation.unit_count - 1);
    return rt_split_permuted_rows(&permutation, 0, unit_count, arena, first, second, context->err);
}
