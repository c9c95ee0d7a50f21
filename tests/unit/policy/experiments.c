#include "unit/policy/experiments.h"

experiment create_experiment(uint64_t seed, int64_t row_count)
{
    rt_random random = {seed};
    experiment result = {.row_count = row_count,
                         .x = uniforms(&random, row_count * FEATURE_COUNT),
                         .arm = doubles(row_count),
                         .outcome = doubles(row_count),
                         .effects = doubles(row_count * (ARM_COUNT - 1)),
                         .rewards = doubles(row_count * ARM_COUNT)};
    double *outcome_fit = doubles(row_count), *treatment_fit = doubles(row_count * (ARM_COUNT - 1));
    for (int64_t row = 0; row < row_count; row++) {
        const double *x = result.x + row * FEATURE_COUNT;
        const double propensities[ARM_COUNT] = {0.5 - 0.2 * x[0], 0.2 + 0.2 * x[0], 0.3};
        const double means[ARM_COUNT] = {x[0], 3 * x[0] - 1, x[0] + 2 * x[1] - 1};
        double draw = rt_random_uniform(&random), noise = normal(&random);
        int arm = (draw > propensities[0]) + (draw > propensities[0] + propensities[1]);
        result.arm[row] = arm;
        result.outcome[row] = means[arm] + noise;
        for (int k = 0; k < ARM_COUNT; k++) {
            result.rewards[row * ARM_COUNT + k] = means[k] + (k == arm) * noise / propensities[k];
            outcome_fit[row] += propensities[k] * means[k];
        }
        for (int k = 1; k < ARM_COUNT; k++) {
            result.effects[row * (ARM_COUNT - 1) + k - 1] = means[k] - means[0];
            treatment_fit[row * (ARM_COUNT - 1) + k - 1] = propensities[k];
        }
    }
    result.data = create_data(result.x, row_count, FEATURE_COUNT, result.outcome);
    set_role(result.data, "treatment", result.arm, row_count, 1);
    set_role(result.data, "outcome_fit", outcome_fit, row_count, 1);
    set_role(result.data, "treatment_fit", treatment_fit, row_count, ARM_COUNT - 1);
    set_role(result.data, "effect_fit", result.effects, row_count, ARM_COUNT - 1);
    return result;
}

static void free_table(void *table)
{
    rtree_table_free(table);
}

static void free_tree(void *tree)
{
    rtree_tree_free(tree);
}

rtree_table *defer_table_free(rtree_table *table)
{
    defer_free(table, free_table);
    return table;
}

rtree_tree *defer_tree_free(rtree_tree *tree)
{
    defer_free(tree, free_tree);
    return tree;
}
