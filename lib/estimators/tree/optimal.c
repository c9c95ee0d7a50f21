/* Builds cells with the side lengths that the pilot fit estimates. The feature that needs the most
 * cuts is sliced first, and each slice is then sliced along the next feature. */
#include "estimators/tree/optimal.h"

#include "base/sort.h"
#include "estimators/tree/slabs.h"
#include "math/random.h"

typedef struct cell_builder {
    const rt_tree_fit_context *context;
    rt_row_list training_rows;
    rt_ranked_rows ranked;
    int64_t min_leaf;
    double *rates;       /* same shape as ranked.scaled_ranks */
    rt_sort_item *items; /* positions in `training_rows`, by slab; then an equal sort buffer */
    double *integral;    /* of the rate, up to the gap before each row of a slab */
    double *next_cut;
    rt_slab *slabs;
    int32_t *begin, *end, slab_count; /* each slab's range in `items` */
} cell_builder;

static double get_feature_value(const cell_builder *state, int32_t position, int64_t feature)
{
    return rt_feature_view_get(&state->context->ranks.features,
                               state->training_rows.indices[position], feature);
}

/* Sets the scaled ranks of `feature`. Ties are ordered randomly, which spreads them evenly over
 * their ranks. */
[[nodiscard]] static rtree_status rank_feature(const cell_builder *state, int64_t feature)
{
    const rt_tree_fit_context *context = state->context;
    int64_t count = state->training_rows.count;
    rt_sort_item *items = state->items;
    rt_random random = rt_random_create_stream(context->params->seed, "tied ranks", feature);
    for (int32_t i = 0; i < count; i++) {
        double value = get_feature_value(state, i, feature);
        if (isnan(value) || context->data->schema.features[feature].level_count > 0)
            return rt_set_error(context->err, RTREE_INVALID_DATA,
                                "partition=optimal requires numeric features without missing "
                                "values, but feature %s is categorical or is missing in row %d",
                                rt_schema_identify_feature(&context->data->schema, feature).text,
                                state->training_rows.indices[i]);
        int32_t slot = rt_random_below(&random, i + 1);
        items[i] = (rt_sort_item){rt_get_sort_key(value), i};
        rt_sort_item swapped = items[slot];
        items[slot] = items[i];
        items[i] = swapped;
    }
    rt_sort_items(items, items + count, count);
    for (int64_t i = 0; i < count; i++)
        state->ranked.scaled_ranks[items[i].index * state->ranked.feature_count + feature] =
            ((double)i + 0.5) / (double)count;
    return RTREE_OK;
}

static void scale_outcome(const cell_builder *state)
{
    const rt_tree_fit_context *context = state->context;
    const double *y = context->score.values;
    double max_deviation = 0, offset = y[state->training_rows.indices[0]];
    for (int64_t i = 0; i < state->training_rows.count; i++)
        max_deviation = fmax(max_deviation, fabs(y[state->training_rows.indices[i]] - offset));
    for (int64_t i = 0; i < state->training_rows.count; i++) {
        int32_t row = state->training_rows.indices[i];
        state->ranked.outcome[i] = max_deviation > 0 ? (y[row] - offset) / max_deviation : 0;
        state->ranked.weight[i] = rt_get_weight(context->sample.weight, row);
    }
}

/* Sorts a slab's `items` by `feature`, fills state->integral and returns the total integral of the
 * rate. */
static double integrate_rate(const cell_builder *state, rt_sort_item *items, int64_t count,
                             int64_t feature)
{
    int64_t feature_count = state->ranked.feature_count;
    const double *scaled_ranks = state->ranked.scaled_ranks + feature,
                 *rates = state->rates + feature;
    for (int64_t i = 0; i < count; i++)
        items[i].key = rt_get_sort_key(scaled_ranks[items[i].index * feature_count]);
    rt_sort_items(items, state->items + state->training_rows.count, count);
    double span = scaled_ranks[items[count - 1].index * feature_count] -
                  scaled_ranks[items[0].index * feature_count];
    double half_gap = count > 1 ? span / (double)(count - 1) / 2 : 0, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double rank = scaled_ranks[items[i].index * feature_count];
        double before =
            i > 0 ? (rank - scaled_ranks[items[i - 1].index * feature_count]) / 2 : half_gap;
        double after = i + 1 < count ? (scaled_ranks[items[i + 1].index * feature_count] - rank) / 2
                                     : half_gap;
        state->integral[i] = sum;
        sum += rates[items[i].index * feature_count] * (before + after);
    }
    return sum;
}

/* Returns a finite value in [low, high). */
static double get_midpoint(double low, double high)
{
    double middle = low / 2 + high / 2;
    return middle >= low && middle < high ? middle : low;
}

static void append_slab(cell_builder *state, int32_t begin, int32_t end)
{
    state->begin[state->slab_count] = begin;
    state->end[state->slab_count] = end;
    state->slabs[state->slab_count++] = (rt_slab){.first_child = -1};
}

/* Cuts slab `index` along `feature` at equal steps of the integral, moving each cut to the nearest
 * gap between distinct values. */
static void slice_slab(cell_builder *state, int32_t index, int64_t feature)
{
    int32_t begin = state->begin[index], count = state->end[index] - begin, last_cut = 0;
    rt_sort_item *items = state->items + begin;
    double total = integrate_rate(state, items, count, feature),
           step = total / fmax(1, round(total));
    rt_slab *slab = &state->slabs[index];
    *slab = (rt_slab){state->next_cut, (int32_t)feature, 0, state->slab_count, 1};
    double target = step;
    for (int32_t gap = 0, next = 1; next <= count && target < total - step / 2; next++) {
        if (next < count && get_feature_value(state, items[next - 1].index, feature) ==
                                get_feature_value(state, items[next].index, feature))
            continue;
        double boundary =
            (state->integral[gap] + (next < count ? state->integral[next] : total)) / 2;
        if (target < boundary && gap - last_cut >= state->min_leaf &&
            count - gap >= state->min_leaf) {
            *state->next_cut++ =
                get_midpoint(get_feature_value(state, items[gap - 1].index, feature),
                             get_feature_value(state, items[gap].index, feature));
            slab->cut_count++;
            append_slab(state, begin + last_cut, begin + gap);
            last_cut = gap;
        }
        while (target < boundary)
            target += step;
        gap = next;
    }
    append_slab(state, begin + last_cut, begin + count);
}

/* Sets `order` to the features in descending order of their mean rate. */
static void sort_features_by_rate(const cell_builder *state, int64_t *order)
{
    int64_t feature_count = state->ranked.feature_count;
    double sums[RT_MAX_PILOT_FEATURES] = {};
    for (int64_t i = 0; i < state->training_rows.count * feature_count; i++)
        sums[i % feature_count] += state->rates[i];
    for (int64_t j = 0; j < feature_count; j++) {
        int64_t index = j;
        for (; index > 0 && sums[order[index - 1]] < sums[j]; index--)
            order[index] = order[index - 1];
        order[index] = j;
    }
}

[[nodiscard]] static rtree_status build_cells(cell_builder *state, rt_arena *scratch,
                                              rt_arena *arena, rt_tree_structure *structure)
{
    const rt_tree_fit_context *context = state->context;
    int64_t feature_count = state->ranked.feature_count, order[RT_MAX_PILOT_FEATURES] = {};
    for (int64_t j = 0; j < feature_count; j++)
        RT_TRY(rank_feature(state, j));
    scale_outcome(state);
    RT_TRY(rt_estimate_cut_rates(&state->ranked, state->min_leaf, context->params->execution,
                                 scratch, state->rates, context->err));
    sort_features_by_rate(state, order);
    append_slab(state, 0, (int32_t)state->training_rows.count);
    int32_t first = 0;
    for (int64_t j = 0; j < feature_count; j++)
        for (int32_t end = state->slab_count; first < end; first++)
            slice_slab(state, first, order[j]);
    RT_TRY(rt_build_slab_tree(state->slabs, state->slab_count - first, arena, structure,
                              context->err));
    return rt_set_missing_directions(context, state->training_rows, structure);
}

rtree_status rt_build_optimal_partition(const rt_tree_fit_context *context, rt_row_list rows,
                                        rt_arena *arena, rt_tree_structure *structure)
{
    *structure = (rt_tree_structure){};
    if (rows.count == 0)
        return RTREE_OK;
    rt_arena scratch = {};
    int64_t count = rows.count, feature_count = context->ranks.feature_count;
    int64_t min_leaf = context->params->min_leaf, max_leaf_count = count / min_leaf + 1;
    cell_builder state = {
        .context = context,
        .training_rows = rows,
        .ranked = {count, feature_count, RT_NEW(&scratch, double, count *feature_count),
                   RT_NEW(&scratch, double, count), RT_NEW(&scratch, double, count)},
        .min_leaf = min_leaf,
        .rates = RT_NEW(&scratch, double, count *feature_count),
        .items = RT_NEW(&scratch, rt_sort_item, 2 * count),
        .integral = RT_NEW(&scratch, double, count),
        .next_cut = RT_NEW(&scratch, double, max_leaf_count),
        .slabs = RT_NEW(&scratch, rt_slab, 1 + max_leaf_count * feature_count),
        .begin = RT_NEW(&scratch, int32_t, 1 + max_leaf_count * feature_count),
        .end = RT_NEW(&scratch, int32_t, 1 + max_leaf_count * feature_count)};
    rtree_status status = scratch.failed ? rt_set_out_of_memory(context->err)
                                         : build_cells(&state, &scratch, arena, structure);
    rt_arena_free(&scratch);
    return status;
}
