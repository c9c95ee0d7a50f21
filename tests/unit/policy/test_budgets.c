/* Allocations and cost-aware Qini curves. */
#include "unit/policy/experiments.h"

static constexpr int EFFECT_COUNT = ARM_COUNT - 1;

static double *compute_allocation(const experiment *source, const double *effects,
                                  const rtree_matrix *costs, double budget)
{
    double *probabilities = doubles(source->row_count * ARM_COUNT);
    OK(rtree_forest_compute_allocation(
        nullptr, source->data, MATRIX(effects, source->row_count, EFFECT_COUNT), costs, budget,
        nullptr, probabilities, source->row_count * ARM_COUNT, &err));
    return probabilities;
}

static rtree_table *compute_curve(const experiment *source, const rtree_matrix *effects,
                                  const rtree_matrix *costs, const double *budgets,
                                  int64_t budget_count)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_allocate_budget(nullptr, source->data, effects, costs, budgets, budget_count,
                                    parse_options("score=multi_arm"), &table, &err));
    return defer_table_free(table);
}

/* Returns the weighted mean of `values`, which has no column for the control, under an allocation.
 */
static double compute_mean(const double *values, const double *probabilities, const double *weights,
                           int64_t row_count)
{
    double sum = 0, total_weight = 0;
    for (int64_t row = 0; row < row_count; row++) {
        total_weight += weights[row];
        for (int k = 0; k < EFFECT_COUNT; k++)
            sum += weights[row] * values[row * EFFECT_COUNT + k] *
                   probabilities[row * ARM_COUNT + 1 + k];
    }
    return sum / total_weight;
}

/* Returns the optimum of the dual linear program, by ternary search over the budget's price. */
static double solve_dual(const double *effects, const double *costs, const double *weights,
                         int64_t row_count, double budget)
{
    double bounds[2] = {0, 1e3}, values[2] = {};
    for (int iteration = 0; iteration < 120; iteration++) {
        const double prices[2] = {(2 * bounds[0] + bounds[1]) / 3, (bounds[0] + 2 * bounds[1]) / 3};
        for (int side = 0; side < 2; side++) {
            double sum = 0, total_weight = 0;
            for (int64_t row = 0; row < row_count; row++) {
                double best = 0;
                for (int64_t i = row * EFFECT_COUNT; i < (row + 1) * EFFECT_COUNT; i++)
                    best = fmax(best, effects[i] - prices[side] * costs[i]);
                sum += weights[row] * best;
                total_weight += weights[row];
            }
            values[side] = prices[side] * budget + sum / total_weight;
        }
        int side = values[0] <= values[1];
        bounds[side] = prices[side];
    }
    return values[0];
}

START_TEST(test_allocation_is_optimal_and_curve_is_its_mean_gain)
{
    constexpr int64_t ROW_COUNT = 200;
    experiment source = create_experiment((uint64_t)_i, ROW_COUNT);
    rt_random random = {100 + (uint64_t)_i};
    double *effects = doubles(ROW_COUNT * EFFECT_COUNT), *gains = doubles(ROW_COUNT * EFFECT_COUNT);
    double *costs = uniforms(&random, ROW_COUNT * EFFECT_COUNT);
    double *weights = uniforms(&random, ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT * EFFECT_COUNT; i++) {
        /* Odd seeds have ties and costs of 0. */
        effects[i] = _i % 2 ? round(3 * source.effects[i]) : source.effects[i];
        costs[i] = _i % 2 ? floor(4 * costs[i]) : 0.1 + costs[i];
        const double *rewards = source.rewards + i / EFFECT_COUNT * ARM_COUNT;
        gains[i] = rewards[1 + i % EFFECT_COUNT] - rewards[0];
    }
    set_role(source.data, "weight", weights, ROW_COUNT, 1);
    const double budgets[] = {0.3, 0, 0.05, 10, 0.05, 0.15};
    const rtree_matrix *cost_matrix = MATRIX(costs, ROW_COUNT, EFFECT_COUNT);
    rtree_table *curve =
        compute_curve(&source, MATRIX(effects, ROW_COUNT, EFFECT_COUNT), cost_matrix, budgets, 6);
    for (int i = 0; i < 6; i++) {
        const double *probabilities = compute_allocation(&source, effects, cost_matrix, budgets[i]);
        for (int64_t k = 0; k < ROW_COUNT * ARM_COUNT; k += ARM_COUNT)
            ck_assert_double_eq_tol(probabilities[k] + probabilities[k + 1] + probabilities[k + 2],
                                    1, 1e-12);
        ck_assert_double_le(compute_mean(costs, probabilities, weights, ROW_COUNT),
                            budgets[i] + 1e-12);
        ck_assert_double_eq_tol(compute_mean(effects, probabilities, weights, ROW_COUNT),
                                solve_dual(effects, costs, weights, ROW_COUNT, budgets[i]), 1e-9);
        ck_assert_double_eq(GET_CELL(curve, i, "budget"), budgets[i]);
        ck_assert_double_eq_tol(GET_CELL(curve, i, "estimate"),
                                compute_mean(gains, probabilities, weights, ROW_COUNT), 1e-12);
    }
}

START_TEST(test_constant_effects_give_a_fraction_of_the_average_effect)
{
    experiment source = create_experiment(1, 2000);
    double *clusters = doubles(source.row_count);
    for (int64_t row = 0; row < source.row_count; row++)
        clusters[row] = floor(100 * source.x[row * FEATURE_COUNT]);
    set_role(source.data, "cluster", clusters, source.row_count, 1);
    double averages[2], std_errors[2];
    OK(rtree_forest_average_effect(nullptr, source.data, parse_options("score=multi_arm"), averages,
                                   std_errors, 2, &err));
    /* Rule 0 uses only arm 1, and rule 1 treats no row. */
    rtree_matrix effects = {(double[]){1, 0, -1, 0}, source.row_count, 4, 0, 1, RTREE_FLOAT64};
    rtree_table *curve = compute_curve(&source, &effects, MATRIX((double[]){2}, 1, 1), nullptr, 0);
    ck_assert_int_eq(rtree_table_rows(curve), 63);
    ck_assert_double_eq(GET_CELL(curve, 10, "budget"), 1);
    ck_assert_double_eq_tol(GET_CELL(curve, 10, "estimate"), averages[0] / 2, 1e-12);
    ck_assert_double_eq_tol(GET_CELL(curve, 10, "std_error") / (std_errors[0] / 2), 1, 0.15);
    ck_assert_double_eq(GET_CELL(curve, 31, "estimate"), 0);
    ck_assert_double_eq(GET_CELL(curve, 52, "rule"), 2);
    ck_assert_double_eq(GET_CELL(curve, 52, "estimate"), GET_CELL(curve, 10, "estimate"));
}

START_TEST(test_difference_of_equal_rules_has_no_error)
{
    experiment source = create_experiment(2, 300);
    rtree_matrix effects = {source.effects, source.row_count, 4, EFFECT_COUNT, 0, RTREE_FLOAT64};
    rtree_table *curve =
        compute_curve(&source, &effects, MATRIX((double[]){1}, 1, 1), (double[]){0.2}, 1);
    ck_assert_double_gt(GET_CELL(curve, 0, "std_error"), 0);
    ck_assert_double_eq(GET_CELL(curve, 2, "estimate"), 0);
    ck_assert_double_eq(GET_CELL(curve, 2, "std_error"), 0);
}

START_TEST(test_invalid_input_sets_error_message)
{
    experiment source = create_experiment(3, 100);
    const rtree_options *options = parse_options("score=multi_arm");
    const rtree_matrix *effects = MATRIX(source.effects, 100, 2);
    const rtree_matrix *costs = MATRIX((double[]){1}, 1, 1);
    rtree_table *table = nullptr;
#define ALLOCATE(...) \
    rtree_forest_allocate_budget(nullptr, source.data, __VA_ARGS__, options, &table, &err)
    FAILS(ALLOCATE(effects, nullptr, nullptr, 0), RTREE_INVALID_ARGUMENT, "costs");
    FAILS(ALLOCATE(effects, MATRIX((double[]){-1}, 1, 1), nullptr, 0), RTREE_INVALID_DATA,
          "negative");
    FAILS(ALLOCATE(effects, costs, (double[]){-1}, 1), RTREE_INVALID_ARGUMENT, "budget");
    FAILS(ALLOCATE(effects, costs, (double[]){1}, 0), RTREE_INVALID_ARGUMENT, "budget_count");
    FAILS(ALLOCATE(MATRIX(source.rewards, 100, 3), costs, nullptr, 0), RTREE_INVALID_DATA,
          "effects has 3 columns");
    source.effects[15] = NAN;
    FAILS(ALLOCATE(effects, costs, nullptr, 0), RTREE_INVALID_DATA, "effects in row 7");
    ck_assert_ptr_null(table);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_allocation_is_optimal_and_curve_is_its_mean_gain, 0, 8);
    tcase_add_test(tests, test_constant_effects_give_a_fraction_of_the_average_effect);
    tcase_add_test(tests, test_difference_of_equal_rules_has_no_error);
    tcase_add_test(tests, test_invalid_input_sets_error_message);
}
