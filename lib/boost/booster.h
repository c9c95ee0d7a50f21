/* One booster: an initial model and a sequence of trees, all fitted to one subsample. */
#ifndef RT_BOOST_BOOSTER_H
#define RT_BOOST_BOOSTER_H

#include "boost/init_model.h"
#include "tree/histogram_builder.h"

/* What the out-of-bag rows have shown about the features before one round. */
typedef struct rt_feature_evidence {
    const float *relevances;      /* by feature: the probability that it has an effect */
    double no_signal_probability; /* that no feature has one */
} rt_feature_evidence;

/* How the tree of one boosting round is built and valued. */
typedef struct rt_round_params {
    double learning_rate;
    double l2_penalty;     /* in rows: each node's value is shrunk towards its parent's */
    double split_fraction; /* of the subsample; the other rows only estimate the values */
    double split_weight;   /* of the splitting rows in the values; 0 is honest */
    rt_histogram_tree_params tree;
    double feature_penalty; /* in dispersions, on the gains of a feature of relevance 0 */
    /* A tree is offered a feature with the probability of its relevance times
     * max_feature_probability, and at least min_feature_probability. */
    const float *relevances;
    double min_feature_probability, max_feature_probability;
} rt_round_params;

/* Returns the parameters of a round, counted from 0, that stands for `pace` rounds of the default
 * schedule. */
rt_round_params rt_get_round_params(const rt_boost_problem *problem, int64_t round, double pace,
                                    rt_feature_evidence evidence);

/* Standard errors have half as many degrees of freedom. */
static constexpr int32_t RT_MIN_BOOSTER_COUNT = 16;

/* Returns the default number of boosters for a mean round count. */
int64_t rt_choose_booster_count(const rt_boost_problem *problem, double round_count);

/* Returns the round count at which early stopping ends at the latest. */
int32_t rt_get_max_round_count(const rt_boost_problem *problem);

/* Returns the largest number of leaves in any round. */
int32_t rt_get_max_leaf_count(const rt_boost_problem *problem);

/* Returns the probability that a node of a round considers `feature`. */
double rt_get_feature_probability(const rt_boost_problem *problem, const rt_round_params *params,
                                  int64_t feature);

/* The state of a booster between rounds. */
typedef struct rt_booster {
    int64_t number;            /* in the whole forest; selects the random streams */
    const uint64_t *subsample; /* a set of sampling units */
    int64_t unit_count;
    float *raw;         /* output_count raw values for every row of the data */
    double *intercepts; /* by output; the first tree includes them */
    /* Unless nullptr, accumulates by feature the first-order decrease of twice the out-of-bag loss
     * that is due to its splits. */
    double *feature_gains;
} rt_booster;

/* Allocates the arrays of a booster, except for its subsample. Check the arena for failure. */
rt_booster rt_booster_create(const rt_boost_problem *problem, rt_arena *arena);

/* A booster and the trees that it has so far. */
typedef struct rt_booster_run {
    rt_booster booster;
    int32_t round_count;
    rt_forest_tree *init_trees, *round_trees; /* an unused feature's tree has no values */
} rt_booster_run;

/* One thread's buffers. */
typedef struct rt_boost_workspace rt_boost_workspace;

/* Creates a workspace in `arena` that borrows `problem`. Returns nullptr on failure. */
rt_boost_workspace *rt_boost_workspace_create(const rt_boost_problem *problem, rt_arena *arena);

/* Fits the intercepts and, with has_init_model, the additive initial model. Writes the trees of the
 * features that it uses to `trees`, which has rt_count_init_trees elements. Check the arena
 * for failure. */
void rt_booster_initialize(rt_boost_workspace *workspace, rt_booster *booster, bool has_init_model,
                           rt_arena *arena, rt_forest_tree *trees);

/* The second step of rt_booster_initialize, for a `model` that is already fitted. */
void rt_booster_set_init_model(rt_booster *booster, rt_init_model *model, rt_arena *arena,
                               rt_forest_tree *trees);

/* Runs one boosting round, and returns its tree in link units. Check the arena for failure. */
rt_forest_tree rt_booster_add_tree(rt_boost_workspace *workspace, rt_booster *booster,
                                   int64_t round, const rt_round_params *params, rt_arena *arena);

/* ---- rt_booster_add_tree in three steps, for a booster whose rows are in several blocks -------
 */

/* One booster's tree of one round. */
typedef struct rt_block_tree {
    rt_booster *booster;
    int64_t round;
    rt_round_params params;
    bool is_owner; /* this block's rows select the splits */
    rt_bin_split *splits;
    int32_t split_count;
} rt_block_tree;

/* Sets the splits of `tree`, which have capacity for params.tree.max_leaves. Requires is_owner. */
void rt_booster_select_splits(rt_boost_workspace *workspace, rt_block_tree *tree);

/* Returns the length of `sums` below. */
int64_t rt_count_tree_sums(const rt_boost_problem *problem, const rt_block_tree *tree);

/* Writes this block's part of the sums that determine the leaf values and the feature gains. */
void rt_booster_sum_leaves(rt_boost_workspace *workspace, const rt_block_tree *tree, double *sums);

/* Adds the tree to its booster, given the `sums` of all blocks. Check the arena for failure. */
rt_forest_tree rt_booster_apply_sums(rt_boost_workspace *workspace, const rt_block_tree *tree,
                                     const double *sums, rt_arena *arena);

#endif
