/* The ensemble model behind the forest handle.
 *
 * A forest averages base estimators, in groups that share a bag. In a random forest, a base
 * estimator is one honest tree. In a boosted forest it is a booster: a sequence of trees whose leaf
 * values are summed. */
#ifndef RT_FOREST_FOREST_H
#define RT_FOREST_FOREST_H

#include "forest/sampling.h"
#include "score/score.h"
#include "tree/structure.h"

typedef struct rt_forest_tree {
    rt_tree_structure structure;
    /* leaf_count x leaf_width values, if leaf_width is positive. In a random forest: the mean over
     * the leaf's estimation rows of weight x each moment, then, if has_leaf_weights, of the weight.
     */
    double *values;
    /* Otherwise leaf l has the estimation rows leaf_rows[leaf_offsets[l]] to
     * leaf_rows[leaf_offsets[l + 1] - 1], each stored as its position in the score's order. No leaf
     * is empty. */
    int32_t *leaf_offsets, *leaf_rows;
} rt_forest_tree;

/* The features of the local linear correction, with their standard deviations in `scales`. */
typedef struct rt_linear_design {
    int64_t feature_count;
    int32_t *feature_indices;
    double *scales, *values; /* values: rows x feature_count, unscaled */
} rt_linear_design;

static constexpr int RT_BOOSTER_CONFIG_COUNT = 32;
static constexpr int RT_MAX_ROUNDS = 1024;

/* The configuration of a booster. */
typedef struct rt_booster_config {
    bool has_init_model;
    int32_t round_count;
    /* The first rounds, which see only the booster's subsample. The others are fitted to the whole
     * sample, so out-of-bag estimates and standard errors leave them out. */
    int32_t subsample_round_count;
} rt_booster_config;

/* The parameters that a boosted forest selected. A booster has round_count trees, of which those
 * beyond its own configuration's round_count are single leaves of 0, and then one step function for
 * each feature of the initial model. */
typedef struct rt_boosting_metadata {
    int64_t round_count;
    rt_booster_config configs[RT_BOOSTER_CONFIG_COUNT];
    const double
        *feature_probabilities; /* by feature: the probability of being a split candidate */
    /* By link value: a lower bound on the standard error. nullptr unless sampling.is_paired. */
    const double *min_std_errors;
    /* By link value: a leaf value of a boosting round is this times a float, except in the first
     * round. nullptr unless sampling.is_paired. */
    const double *leaf_scales;
} rt_boosting_metadata;

/* Maps `number` to index (16 + 13 * number) % 32, which spreads any range of numbers evenly over
 * `configs`. */
static inline rt_booster_config rt_get_booster_config(const rt_booster_config *configs,
                                                      int64_t number)
{
    return configs[(RT_BOOSTER_CONFIG_COUNT / 2 + 13 * number) % RT_BOOSTER_CONFIG_COUNT];
}

/* The nuisance roles that a forest stores if its score uses them. */
static constexpr int RT_NUISANCE_ROLE_COUNT = 4;
extern const rt_role_id rt_nuisance_roles[RT_NUISANCE_ROLE_COUNT];

static inline bool rt_score_uses_nuisance(const rt_score_type *type, rt_role_id role)
{
    return role == RT_ROLE_PSEUDO_OUTCOME
               ? type->is_censored
               : (int)role - RT_ROLE_OUTCOME_FIT < type->centred_role_count;
}

typedef enum rt_ensemble_kind : uint8_t {
    RT_ENSEMBLE_RANDOM_FOREST, /* each base estimator is one tree */
    RT_ENSEMBLE_BOOSTED        /* each base estimator is one booster */
} rt_ensemble_kind;

struct rtree_forest {
    rt_arena arena;
    rt_ensemble_kind kind;
    const rtree_options *options;
    rtree_schema schema;
    rt_score score;       /* has its rows only if the leaves store row lists */
    uint64_t fingerprint; /* of the training data */
    uint64_t
        config_hash; /* a hash of the other inputs of training; equal in forests that can merge */
    rt_sampling sampling;

    int64_t group_count;
    int32_t *group_numbers; /* ascending: each group's index in the whole forest */
    int64_t trees_per_estimator, leaf_width;
    bool has_leaf_weights;
    /* Only for RT_ENSEMBLE_BOOSTED, which has leaf_width link values. Each is base_score plus
     * the mean over boosters of their summed leaf values, clamped to `bounds`. The inverse link of
     * the score's objective maps them to the estimates. */
    const double *base_score, *bounds; /* bounds: the minimum and maximum of each output */
    rt_boosting_metadata boosting;
    rt_forest_tree *trees; /* by base estimator, then by tree */
    /* The compiled form of `trees`, or nullptr; see forest/predictor.h. */
    const struct rt_predictor *predictor;

    rt_role nuisances[RT_NUISANCE_ROLE_COUNT];
    rt_linear_design linear;
    /* Cached out-of-bag estimates and reasons, or nullptr. A fit with nuisance models computes
     * them, because all its summaries read them; a loaded or merged forest computes them on demand.
     */
    const double *oob_estimates;
    const rtree_reason *oob_reasons;
    /* Bytes that training allocated for one worker's buffers and the trees. Not
     * serialized. */
    struct {
        int64_t worker, trees;
    } usage;
};

static inline int64_t rt_forest_count_estimators(const rtree_forest *forest)
{
    return forest->group_count * forest->sampling.group_size;
}

/* Maps the index of a base estimator in `forest` to its index in the whole forest. */
static inline int64_t rt_forest_get_estimator_number(const rtree_forest *forest,
                                                     int64_t estimator_index)
{
    int64_t group_size = forest->sampling.group_size;
    return forest->group_numbers[estimator_index / group_size] * group_size +
           estimator_index % group_size;
}

/* In model format 1, the boosters of a group share a configuration. */
static inline rt_booster_config rt_forest_get_booster_config(const rtree_forest *forest,
                                                             int64_t estimator_index)
{
    int64_t number = rt_forest_get_estimator_number(forest, estimator_index);
    return rt_get_booster_config(forest->boosting.configs,
                                 forest->sampling.is_paired ? number
                                                            : number / forest->sampling.group_size);
}

/* Returns whether trees[tree_index] of a boosted forest is part of a booster's initial model. */
static inline bool rt_forest_is_init_tree(const rtree_forest *forest, int64_t tree_index)
{
    return tree_index % forest->trees_per_estimator >= forest->boosting.round_count;
}

static inline double rt_forest_clamp_estimate(const rtree_forest *forest, int64_t output,
                                              double estimate)
{
    double lower = forest->bounds[2 * output], upper = forest->bounds[2 * output + 1];
    return estimate < lower ? lower : estimate > upper ? upper : estimate;
}

/* Returns an empty forest that owns its arena, or nullptr if allocation fails. */
rtree_forest *rt_forest_create(void);
/* Accepts nullptr. */
void rt_forest_free(rtree_forest *forest);

/* Returns a stored nuisance estimate, whose values are nullptr if the score does not use `role`. */
rt_role rt_forest_get_nuisance(const rtree_forest *forest, rt_role_id role);

/* Returns a view of the forest's options, with the threads, max_memory and callbacks of
 * `call_options`. */
rtree_options rt_forest_make_refit_options(const rtree_forest *forest,
                                           const rtree_options *call_options);

/* Fails unless `data` is the forest's training data. Creates its sample in `arena`. */
[[nodiscard]] rtree_status rt_forest_get_training_sample(const rtree_forest *forest,
                                                         const rtree_data *data, rt_arena *arena,
                                                         rt_sample *sample, rtree_error *err);

/* Fails unless `data` is the forest's training data. Sets `view` to data that gives a fit with the
 * forest's options the forest's sampling units. */
[[nodiscard]] rtree_status rt_forest_make_refit_data(const rtree_forest *forest,
                                                     const rtree_data *data, rtree_data *view,
                                                     rtree_error *err);

/* Groups `rows` by `leaf_indices` into the leaf_offsets and leaf_rows of an rt_forest_tree. Each
 * row is stored as positions[row], or as itself if `positions` is nullptr. */
void rt_group_rows_by_leaf(const int32_t *rows, const int32_t *leaf_indices, int64_t row_count,
                           int64_t leaf_count, const int32_t *positions, int32_t *leaf_offsets,
                           int32_t *leaf_rows);

/* The outputs of a prediction. All but `estimates` may be nullptr. */
typedef struct rt_prediction_buffers {
    double *estimates, *std_errors, *monte_carlo_errors;
    rtree_reason *reasons;
    int64_t capacity;
} rt_prediction_buffers;

/* Predicts at `x`. If `out_of_bag` is not nullptr, row i of `x` replaces training row i, and the
 * groups whose bag contains that row are skipped. */
[[nodiscard]] rtree_status rt_forest_predict(const rtree_forest *forest, const rtree_matrix *x,
                                             const rt_sample *out_of_bag,
                                             const rtree_options *options,
                                             rt_prediction_buffers results, rtree_error *err);

/* Predicts out of bag for the training `data`, from the forest's cache where possible. */
[[nodiscard]] rtree_status rt_forest_predict_training_data(const rtree_forest *forest,
                                                           const rtree_data *data,
                                                           const rtree_options *options,
                                                           rt_prediction_buffers results,
                                                           rtree_error *err);

/* Returns a deep copy of a tree of `forest`. The caller checks `arena` for failure. */
rt_forest_tree rt_forest_tree_copy(const rtree_forest *forest, const rt_forest_tree *tree,
                                   rt_arena *arena);

#endif
