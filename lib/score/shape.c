#include "score/shape.h"

#include <string.h>

static constexpr int EVENLY_SPACED_ROWS = 200;
static constexpr int MAX_SUBSET_ROWS = EVENLY_SPACED_ROWS + 2 * RT_ROLE_OUTCOME_FIT;

/* Selects evenly spaced rows, and the rows with each role's minimum and maximum, which determine
 * the class and arm counts. Skips rows of weight 0. Returns the length of `row_indices`. */
static int64_t select_subset_rows(const rtree_data *data, int64_t active_row_count,
                                  int64_t *row_indices)
{
    const double *weight = data->roles[RT_ROLE_WEIGHT].values;
    int64_t row_count = 0;
    for (int64_t row = 0, active_index = 0; row < data->x.rows; row++)
        if (rt_get_weight(weight, row) > 0 &&
            active_index++ * EVENLY_SPACED_ROWS >= row_count * active_row_count)
            row_indices[row_count++] = row;
    for (const rt_role *role = data->roles; role < data->roles + RT_ROLE_OUTCOME_FIT; role++) {
        int64_t min_row = row_indices[0], max_row = row_indices[0];
        for (int64_t row = 0; role->values && row < data->x.rows; row++) {
            double value = role->values[row * role->column_count];
            if (rt_get_weight(weight, row) == 0)
                continue;
            min_row = value < role->values[min_row * role->column_count] ? row : min_row;
            max_row = value > role->values[max_row * role->column_count] ? row : max_row;
        }
        row_indices[row_count++] = min_row;
        row_indices[row_count++] = max_row;
    }
    return row_count;
}

/* Returns a view with the roles of a subset of the rows. Its features must not be read. */
static rtree_data create_subset_view(const rtree_data *data, int64_t active_row_count,
                                     rt_arena *arena)
{
    rtree_data view = *data;
    view.duplicates = RT_NO_DUPLICATES;
    int64_t *row_indices = RT_NEW_ZERO(arena, int64_t, MAX_SUBSET_ROWS);
    view.x.rows = row_indices ? select_subset_rows(data, active_row_count, row_indices) : 0;
    for (rt_role *role = view.roles; role < view.roles + RT_ROLE_COUNT; role++) {
        double *values =
            role->values ? RT_NEW(arena, double, role->column_count *view.x.rows) : nullptr;
        for (int64_t i = 0; values && i < view.x.rows; i++)
            memcpy(values + i * role->column_count,
                   role->values + row_indices[i] * role->column_count,
                   (size_t)role->column_count * sizeof *values);
        role->values = values;
    }
    return view;
}

[[nodiscard]] static rtree_status create_score_without_nuisance(const rtree_data *data,
                                                                const rtree_options *options,
                                                                rt_arena *arena, rt_score *score,
                                                                rtree_error *err)
{
    const rt_score_type *type = nullptr;
    rtree_data view;
    rt_sample sample;
    RT_TRY(rt_score_find_type(options, &type, err));
    RT_TRY(rt_sample_create(data, options, arena, &sample, err));
    RT_TRY(rt_score_expand_roles(data, type, arena, &view, err));
    rt_role *roles = view.roles;
    if (type->is_censored)
        roles[RT_ROLE_PSEUDO_OUTCOME] = roles[RT_ROLE_OUTCOME];
    for (int i = 0; i < type->centred_role_count; i++) {
        int64_t column_count = roles[RT_ROLE_OUTCOME + i].column_count;
        roles[RT_ROLE_OUTCOME_FIT + i] =
            (rt_role){RT_NEW_ZERO(arena, double, column_count *view.x.rows), column_count};
    }
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rtree_options unchecked_options = rt_options_overlay(options, nullptr);
    rt_option_set_double(&unchecked_options, RT_KEY_MIN_FIRST_STAGE, 0);
    return rt_score_create(&view, &sample, &unchecked_options, arena, score, err);
}

rtree_status rt_score_compute_dimensions(const rtree_data *data, const rtree_options *options,
                                         rt_arena *arena, rt_score_dimensions *shape,
                                         rtree_error *err)
{
    const double *weight = data->roles[RT_ROLE_WEIGHT].values;
    *shape =
        (rt_score_dimensions){.is_clustered = data->roles[RT_ROLE_CLUSTER].values ||
                                              rt_parse_score_params(options).has_block_sampling};
    for (int64_t row = 0; row < data->x.rows; row++)
        shape->active_row_count += rt_get_weight(weight, row) > 0;
    rtree_data subset = create_subset_view(data, shape->active_row_count, arena);
    if (!arena->failed &&
        create_score_without_nuisance(&subset, options, arena, &shape->score, nullptr) !=
            RTREE_OK &&
        !arena->failed)
        RT_TRY(create_score_without_nuisance(data, options, arena, &shape->score, err));
    if (arena->failed)
        return rt_set_out_of_memory(err);
    if (shape->active_row_count < data->x.rows && !shape->score.weight)
        shape->score.weight = weight;
    return RTREE_OK;
}
