#include "train/projection.h"

#include "boost/projection.h"

static int64_t count_trees(const rtree_forest *forest)
{
    return rt_forest_count_estimators(forest) * forest->trees_per_estimator;
}

double rt_count_forest_tree_bytes(const rtree_forest *forest)
{
    return (double)forest->usage.trees + (double)count_trees(forest) * sizeof(rt_forest_tree);
}

/* Returns the share of the leaves that are in round trees, and not in initial models. */
static double compute_round_share(const rtree_forest *forest)
{
    double leaf_count = 0, round_leaf_count = 0;
    for (int64_t i = 0; i < count_trees(forest); i++) {
        leaf_count += forest->trees[i].structure.split_count + 1;
        if (i % forest->trees_per_estimator < forest->boosting.round_count)
            round_leaf_count += forest->trees[i].structure.split_count + 1;
    }
    return round_leaf_count / leaf_count;
}

rt_forest_projection rt_project_boosted_forest(const rtree_forest *forest,
                                               const rt_boosting_setup *setup,
                                               const rtree_options *options)
{
    rt_forest_params params = rt_parse_forest_params(options);
    rt_plan_projection plan = rt_project_plan(
        setup->components[0] ? &setup->components[0]->plan : &setup->plan, params.round_count == 0);
    double growth = 1 + compute_round_share(forest) * (plan.round_growth - 1);
    /* Only a forest with standard errors has more default boosters than early stopping grows. */
    int64_t default_count = forest->sampling.group_size > 1
                                ? plan.default_booster_count
                                : rt_min(plan.default_booster_count, plan.lockstep_booster_count);
    return (rt_forest_projection){
        growth * rt_count_forest_tree_bytes(forest) / (double)rt_forest_count_estimators(forest),
        params.has_estimator_count ? params.estimator_count : default_count};
}
