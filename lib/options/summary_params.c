#include "options/summary_params.h"

static const char *const POPULATION_NAMES[] = {"all", "treated", "control", "overlap", "compliers"};
static const char *const COVARIANCE_NAMES[] = {"hc0", "hc1", "hc2", "hc3"};
static_assert(sizeof POPULATION_NAMES / sizeof *POPULATION_NAMES == RT_POPULATION_COMPLIERS + 1);
static_assert(sizeof COVARIANCE_NAMES / sizeof *COVARIANCE_NAMES == RT_COVARIANCE_HC3 + 1);

static constexpr double DEFAULT_FRACTIONS[] = {.1, .2, .3, .4, .5, .6, .7, .8, .9, 1};

/* Returns the index in `names` of the value of `key`, which the setter has already validated. */
static int find_name_index(const rtree_options *options, rt_key key, const char *const *names,
                           int last_index)
{
    int index = 0;
    while (index < last_index && !rt_option_equals(options, key, names[index]))
        index++;
    return index;
}

rt_summary_params rt_parse_summary_params(const rtree_options *options,
                                          const rtree_options *call_options)
{
    rt_summary_params params = {
        .population = (rt_population)find_name_index(options, RT_KEY_POPULATION, POPULATION_NAMES,
                                                     RT_POPULATION_COMPLIERS),
        .covariance_type = (rt_covariance_type)find_name_index(options, RT_KEY_COVARIANCE,
                                                               COVARIANCE_NAMES, RT_COVARIANCE_HC3),
        .estimator = rt_option_equals(options, RT_KEY_AVERAGE_ESTIMATOR, "tmle")
                         ? RT_ESTIMATOR_TMLE
                         : RT_ESTIMATOR_AIPW,
        .has_score = rt_option_is_set(options, RT_KEY_SCORE),
        .has_duplicate_override = rt_option_is_set(call_options, RT_KEY_DUPLICATES),
        .has_sampling_override = rt_option_is_set(call_options, RT_KEY_EQUALIZE_CLUSTERS) ||
                                 rt_option_is_set(call_options, RT_KEY_BLOCK_LENGTH),
        .output = rt_option_get_int(options, RT_KEY_OUTPUT),
        .confidence = rt_option_get_double(options, RT_KEY_CONFIDENCE),
        .seed = (uint64_t)rt_option_get_int(options, RT_KEY_SEED),
        .replicate_count = rt_option_get_int(options, RT_KEY_REPLICATES),
        .importance_depth = rt_option_get_int(options, RT_KEY_IMPORTANCE_DEPTH),
        .permutation_count = rt_option_get_int(options, RT_KEY_PERMUTATIONS),
        .grid_point_count = rt_option_get_int(options, RT_KEY_GRID_POINTS),
        .importance_decay = rt_option_get_double(options, RT_KEY_IMPORTANCE_DECAY),
    };
    params.fractions = rt_option_get_doubles(options, RT_KEY_FRACTIONS, &params.fraction_count);
    if (!params.fractions) {
        params.fractions = DEFAULT_FRACTIONS;
        params.fraction_count = sizeof DEFAULT_FRACTIONS / sizeof *DEFAULT_FRACTIONS;
    }
    return params;
}

rtree_status rt_parse_summary_features(const rtree_options *options, int64_t feature_count,
                                       rt_arena *arena, int32_t **feature_indices,
                                       int64_t *selected_count, rtree_error *err)
{
    RT_TRY(rt_option_get_feature_indices(options, RT_KEY_COLUMNS, feature_count, arena,
                                         feature_indices, selected_count, err));
    if (*feature_indices)
        return RTREE_OK;
    *feature_indices = RT_NEW(arena, int32_t, feature_count);
    if (!*feature_indices)
        return rt_set_out_of_memory(err);
    for (int32_t feature = 0; feature < feature_count; feature++)
        (*feature_indices)[feature] = feature;
    *selected_count = feature_count;
    return RTREE_OK;
}

const char *rt_population_get_name(rt_population population)
{
    return POPULATION_NAMES[population];
}
