/* The report of the parameters that a forest selected. */
#include "forest/forest.h"
#include "forest/init_tables.h"
#include "forest/tree_params.h"

int64_t rtree_forest_stages(const rtree_forest *forest)
{
    return !forest ? 0 : forest->kind == RT_ENSEMBLE_BOOSTED ? forest->boosting.round_count : 1;
}

static void append_number(rtree_buffer *out, const char *name, double value)
{
    rt_buffer_append_format(out, ",\n  \"%s\": ", name);
    rt_buffer_append_double(out, value, 10);
}

static void append_list(rtree_buffer *out, const char *name, const double *values, int64_t count)
{
    rt_buffer_append_format(out, ",\n  \"%s\": [", name);
    for (int64_t i = 0; i < count; i++) {
        rt_buffer_append_string(out, i ? ", " : "");
        rt_buffer_append_double(out, values[i], 4);
    }
    rt_buffer_append_string(out, "]");
}

static void append_boosting_fields(rtree_buffer *out, const rtree_forest *forest,
                                   double *init_frequencies)
{
    int64_t estimator_count = rt_forest_count_estimators(forest), round_count = 0,
            init_model_count = 0;
    for (int64_t estimator = 0; estimator < estimator_count; estimator++) {
        rt_booster_config config = rt_forest_get_booster_config(forest, estimator);
        round_count += config.round_count;
        init_model_count += config.has_init_model;
        const rt_forest_tree *trees = forest->trees + estimator * forest->trees_per_estimator;
        for (int64_t i = forest->boosting.round_count; i < forest->trees_per_estimator; i++)
            if (trees[i].structure.split_count > 0 && rt_is_step_function(&trees[i].structure))
                init_frequencies[trees[i].structure.splits[0].feature] +=
                    1 / (double)estimator_count;
    }
    append_number(out, "mean_stages", (double)round_count / (double)estimator_count);
    append_number(out, "additive_start", (double)init_model_count / (double)estimator_count);
    append_list(out, "additive_columns", init_frequencies, forest->schema.feature_count);
}

/* Averages over the trees of the boosting rounds, or over all trees of a random forest. */
static double compute_mean_leaf_count(const rtree_forest *forest)
{
    int64_t leaf_count = 0, tree_count = 0;
    for (int64_t estimator = 0; estimator < rt_forest_count_estimators(forest); estimator++) {
        int64_t round_count = forest->kind == RT_ENSEMBLE_BOOSTED
                                  ? rt_forest_get_booster_config(forest, estimator).round_count
                                  : 1;
        for (int64_t i = 0; i < round_count; i++, tree_count++)
            leaf_count +=
                forest->trees[estimator * forest->trees_per_estimator + i].structure.split_count +
                1;
    }
    return (double)leaf_count / (double)tree_count;
}

[[nodiscard]] static rtree_status write_report(const rtree_forest *forest, rt_arena *arena,
                                               rtree_buffer *out, rtree_error *err)
{
    int64_t feature_count = forest->schema.feature_count;
    double *feature_values = RT_NEW_ZERO(arena, double, feature_count);
    if (!feature_values)
        return rt_set_out_of_memory(err);
    rt_forest_params params = rt_parse_forest_params(forest->options);
    rt_tree_params tree_params;
    RT_TRY(
        rt_forest_resolve_tree_params(&params, &forest->score, feature_count, &tree_params, err));
    rt_buffer_append_format(out, "{\n  \"stages\": %" PRId64, rtree_forest_stages(forest));
    append_number(out, "trees", (double)rt_forest_count_estimators(forest));
    append_number(out, "sampling_units", (double)forest->sampling.unit_count);
    append_number(out, "mean_leaves", compute_mean_leaf_count(forest));
    if (forest->kind == RT_ENSEMBLE_BOOSTED) {
        append_number(out, "min_leaf",
                      (double)rt_get_boosting_min_leaf(&params, &forest->sampling));
        append_boosting_fields(out, forest, feature_values);
    } else {
        append_number(out, "min_leaf", (double)tree_params.min_leaf);
        append_number(out, "honesty_fraction", params.honesty_fraction);
        rt_compute_feature_probabilities(&tree_params, feature_count, feature_values);
    }
    append_list(out, "column_offers",
                forest->kind == RT_ENSEMBLE_BOOSTED ? forest->boosting.feature_probabilities
                                                    : feature_values,
                feature_count);
    rt_buffer_append_string(out, "\n}\n");
    return RTREE_OK;
}

rtree_status rtree_forest_report(const rtree_forest *forest, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    rt_arena arena = {};
    rtree_buffer report = {};
    rtree_status status = write_report(forest, &arena, &report, err);
    rt_arena_free(&arena);
    return status == RTREE_OK ? rt_buffer_transfer(&report, out, err) : status;
}
