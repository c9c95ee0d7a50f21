/* One booster and the plan, against naive reference computations. */
#include "boost/plan.h"
#include "math/elementary.h"
#include "support/reference_traversal.h"
#include "support/simulations.h"

enum { ROWS = 600, LEVEL_COUNT = 300, MAX_OUTPUTS = 6, ROUND_COUNT = 5 };

typedef struct booster_fixture {
    rt_arena arena;
    simulation study;
    rtree_data *data;
    rt_sample sample;
    rt_objective objective;
    rt_boost_problem problem;
    uint64_t even_rows[ROWS / 64 + 1];
    rt_booster booster;
    rt_forest_tree trees[ROUND_COUNT + SIMULATION_FEATURE_COUNT];
} booster_fixture;

static void free_fixture(void *pointer)
{
    rt_arena_free(&((booster_fixture *)pointer)->arena);
    free(pointer);
}

static void create_quadratic_objective(booster_fixture *fixture, const double *outcomes,
                                       int64_t output_count)
{
    rt_objective_data data = {.sample = &fixture->sample, .outcome = {outcomes, output_count}};
    OK(rt_quadratic_objective.create(&data, &fixture->arena, &fixture->objective, &err));
}

static void prepare_problem(booster_fixture *fixture)
{
    fixture->problem =
        (rt_boost_problem){.sample = &fixture->sample,
                           .objective = &fixture->objective,
                           .params = {.seed = 1, .is_honest = true, .min_leaf = 1, .min_split = 2},
                           .features = rt_feature_view_wrap_matrix(&fixture->data->x, true)};
    OK(rt_boost_problem_prepare(&fixture->problem, fixture->data, (rt_execution){.max_threads = 1},
                                &fixture->arena, &err));
}

/* Weighted rows, with missing values in feature 0, ties in feature 2, 7 levels in feature 4 and
 * LEVEL_COUNT in feature 5. */
static booster_fixture *create_fixture(uint64_t seed)
{
    booster_fixture *fixture = calloc(1, sizeof *fixture);
    ck_assert_ptr_nonnull(fixture);
    defer_free(fixture, free_fixture);
    fixture->study = create_simulation(seed, ROWS, compute_friedman_mean, 1);
    double *weights = uniforms(&fixture->study.random, ROWS);
    for (int64_t row = 0; row < ROWS; row++) {
        double *x = fixture->study.x + row * SIMULATION_FEATURE_COUNT;
        x[0] = row % 7 == 0 ? NAN : x[0];
        x[2] = floor(x[2] * 5);
        x[4] = row % 11 == 0 ? NAN : floor(x[4] * 7);
        x[5] = floor(x[5] * x[5] * LEVEL_COUNT);
        fixture->study.y[row] += (x[4] == 2 ? 8 : 0) + 3 * fmod(x[5], 3);
        weights[row] += 0.5;
        fixture->even_rows[row / 64] |= (uint64_t)(row % 2 == 0) << row % 64;
    }
    fixture->data = create_simulation_data(&fixture->study);
    fixture->data->schema.features[4].level_count = 7;
    fixture->data->schema.features[5].level_count = LEVEL_COUNT;
    set_role(fixture->data, "weight", weights, ROWS, 1);
    OK(rt_sample_create(fixture->data, nullptr, &fixture->arena, &fixture->sample, &err));
    create_quadratic_objective(fixture, fixture->study.y, 1);
    return fixture;
}

/* Trains a booster with an initial model on the even rows. */
static void train_booster(booster_fixture *fixture)
{
    static const float relevances[SIMULATION_FEATURE_COUNT] = {1, 1, 1, 1, 1, 1};
    rt_boost_workspace *workspace = rt_boost_workspace_create(&fixture->problem, &fixture->arena);
    fixture->booster = rt_booster_create(&fixture->problem, &fixture->arena);
    fixture->booster.subsample = fixture->even_rows;
    fixture->booster.unit_count = ROWS / 2;
    rt_booster_initialize(workspace, &fixture->booster, true, &fixture->arena,
                          fixture->trees + ROUND_COUNT);
    for (int round = 0; round < ROUND_COUNT; round++) {
        rt_round_params params =
            rt_get_round_params(&fixture->problem, round, 8, (rt_feature_evidence){relevances, 0});
        fixture->trees[round] =
            rt_booster_add_tree(workspace, &fixture->booster, round, &params, &fixture->arena);
    }
    ck_assert(!fixture->arena.failed);
}

/* The booster updates its raw values on bins, and its trees have thresholds and levels. */
START_TEST(test_raw_values_equal_sum_of_exported_trees)
{
    booster_fixture *fixture = create_fixture((uint64_t)_i);
    int64_t output_count = 1 + _i % MAX_OUTPUTS;
    double *outcomes = doubles(ROWS * output_count);
    for (int64_t cell = 0; cell < ROWS * output_count; cell++)
        outcomes[cell] = fixture->study.y[cell / output_count] * (double)(cell % output_count + 1) +
                         normal(&fixture->study.random);
    create_quadratic_objective(fixture, outcomes, output_count);
    prepare_problem(fixture);
    train_booster(fixture);
    ck_assert_int_ge(fixture->problem.init_feature_count, 4);
    ck_assert_int_ge(fixture->trees[ROUND_COUNT - 1].structure.split_count, 8);
    for (int64_t cell = 0; cell < ROWS * output_count; cell++) {
        const double *x = fixture->study.x + cell / output_count * SIMULATION_FEATURE_COUNT;
        int64_t k = cell % output_count;
        double sum = 0;
        for (size_t i = 0; i < sizeof fixture->trees / sizeof *fixture->trees; i++) {
            const rt_forest_tree *tree = &fixture->trees[i];
            if (tree->values)
                sum += tree->values[find_reference_leaf(&tree->structure, x) * output_count + k];
        }
        ck_assert_double_eq_tol(sum / fixture->objective.scales[k], fixture->booster.raw[cell],
                                1e-5);
    }
}
END_TEST

/* Squared error about the values in objective->state, with no standardization. */
static void compute_squared_gradients(const rt_objective *objective, rt_objective_batch batch,
                                      float *gradients, float *hessians)
{
    const double *outcomes = objective->state;
    for (int64_t i = 0; i < batch.row_count; i++) {
        gradients[i] = batch.raw[batch.rows[i]] - (float)outcomes[batch.rows[i]];
        hessians[i] = 1;
    }
}

START_TEST(test_booster_ignores_out_of_bag_outcomes)
{
    static const rt_objective_type type = {.compute_gradients = compute_squared_gradients};
    booster_fixture *fixture = create_fixture(3);
    prepare_problem(fixture);
    fixture->objective.type = &type;
    fixture->objective.state = fixture->study.y;
    train_booster(fixture);
    const float *expected = fixture->booster.raw;
    for (int64_t row = 1; row < ROWS; row += 2)
        fixture->study.y[row] = 1000 * normal(&fixture->study.random);
    train_booster(fixture);
    ck_assert_mem_eq(fixture->booster.raw, expected, ROWS * sizeof(float));
}
END_TEST

/* The noise is 20 times larger where feature 1 is above 0.8: normal, or else lognormal. Weights
 * that are estimated from skewed residuals would bias the mean. */
START_TEST(test_only_symmetric_noise_gets_variance_weights)
{
    booster_fixture *fixture = create_fixture(4);
    double *outcomes = doubles(ROWS), ratios[2] = {}, counts[2] = {};
    for (int64_t row = 0; row < ROWS; row++) {
        double noise = normal(&fixture->study.random);
        bool is_noisy = fixture->study.x[row * SIMULATION_FEATURE_COUNT + 1] > 0.8;
        outcomes[row] = (is_noisy ? 20 : 1) * (_i ? rt_exp(1.5 * noise) : noise);
    }
    create_quadratic_objective(fixture, outcomes, 1);
    prepare_problem(fixture);
    for (int64_t row = 0; row < ROWS; row++) {
        bool is_noisy = fixture->study.x[row * SIMULATION_FEATURE_COUNT + 1] > 0.8;
        ratios[is_noisy] += fixture->problem.weights[row] / fixture->sample.weight[row];
        counts[is_noisy]++;
    }
    double weight_ratio = ratios[1] / counts[1] / (ratios[0] / counts[0]);
    if (_i)
        ck_assert_double_eq_tol(weight_ratio, 1, 1e-6);
    else
        ck_assert_double_lt(weight_ratio, 0.05);
}
END_TEST

START_TEST(test_quadratic_derivatives_match_finite_differences)
{
    constexpr float step = 0.125F;
    booster_fixture *fixture = create_fixture(5);
    rt_objective_data data = {.sample = &fixture->sample, .outcome = {fixture->study.y, 1}};
    if (_i == 1)
        data.treatment = (rt_role){uniforms(&fixture->study.random, ROWS), 1};
    rt_objective objective;
    const rt_objective_type *type = _i == 1 ? &rt_effect_objective : &rt_quadratic_objective;
    OK(type->create(&data, &fixture->arena, &objective, &err));
    float raw[ROWS];
    for (int32_t row = 0; row < ROWS; row++) {
        rt_objective_batch batch = {&row, 1, raw};
        double losses[3];
        for (int i = 0; i < 3; i++) {
            raw[row] = (float)(row % 9 - 4) / 4 + (float)(i - 1) * step;
            objective.type->compute_losses(&objective, batch, &losses[i]);
        }
        float gradient = 0, hessian = 0;
        raw[row] -= step;
        objective.type->compute_gradients(&objective, batch, &gradient, &hessian);
        ck_assert_double_eq_tol(gradient, (losses[2] - losses[0]) / (2 * step), 1e-5);
        ck_assert_double_eq_tol(hessian, (losses[0] - 2 * losses[1] + losses[2]) / (step * step),
                                1e-5);
    }
}
END_TEST

/* Independent logistic losses of the 0/1 values in objective->state. */
static void compute_logistic_gradients(const rt_objective *objective, rt_objective_batch batch,
                                       float *gradients, float *hessians)
{
    const double *labels = objective->state;
    for (int64_t i = 0; i < batch.row_count * objective->output_count; i++) {
        int64_t cell = batch.rows[i / objective->output_count] * objective->output_count +
                       i % objective->output_count;
        double probability = 1 / (1 + rt_exp(-batch.raw[cell]));
        gradients[i] = (float)(probability - labels[cell]);
        hessians[i] = (float)(probability * (1 - probability));
    }
}

static void compute_logistic_losses(const rt_objective *objective, rt_objective_batch batch,
                                    double *losses)
{
    const double *labels = objective->state;
    for (int64_t i = 0; i < batch.row_count; i++) {
        losses[i] = 0;
        for (int64_t k = 0; k < objective->output_count; k++) {
            int64_t cell = batch.rows[i] * objective->output_count + k;
            losses[i] += rt_log1p(rt_exp(batch.raw[cell])) - labels[cell] * batch.raw[cell];
        }
    }
}

/* The logits have variance 3.6, of which 2.25 is a pure interaction. */
static double compute_logit(const double *x)
{
    return 4 * (x[1] - 0.5) + ((x[1] > 0.5) == (x[3] > 0.5) ? 1.5 : -1.5);
}

START_TEST(test_plan_minimizes_a_logistic_loss)
{
    static const rt_objective_type type = {.compute_gradients = compute_logistic_gradients,
                                           .compute_losses = compute_logistic_losses};
    static const double zeros[MAX_OUTPUTS] = {}, ones[MAX_OUTPUTS] = {1, 1, 1, 1, 1, 1};
    booster_fixture *fixture = create_fixture(6);
    int64_t output_count = _i ? MAX_OUTPUTS : 1, cell_count = ROWS * output_count;
    double *labels = uniforms(&fixture->study.random, cell_count), *logits = doubles(cell_count);
    for (int64_t cell = 0; cell < cell_count; cell++) {
        logits[cell] =
            compute_logit(fixture->study.x + cell / output_count * SIMULATION_FEATURE_COUNT);
        labels[cell] = labels[cell] < 1 / (1 + rt_exp(-logits[cell]));
    }
    fixture->objective = (rt_objective){&type, labels,        output_count,       zeros,
                                        ones,  .max_step = 2, .min_dispersion = 1};
    prepare_problem(fixture);
    rt_sampling sampling = {
        .seed = 1, .unit_count = ROWS, .group_size = 2, .subsample_size = ROWS / 2};
    rt_boost_plan plan;
    OK(rt_boost_plan_create(&fixture->problem, &sampling, 0, (rt_execution){.max_threads = 1},
                            &fixture->arena, &plan, &err));
    double risk = 0;
    for (int64_t cell = 0; cell < cell_count; cell++)
        risk += (plan.oob_raw[cell] - logits[cell]) * (plan.oob_raw[cell] - logits[cell]) /
                (double)cell_count;
    /* An additive model has a risk above 2.25. The outputs share their splits, and so gain from
     * each other. */
    ck_assert_double_lt(risk, _i ? 2.25 / 4 : 2.25 / 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_raw_values_equal_sum_of_exported_trees, 0, 8);
    tcase_add_loop_test(tests, test_only_symmetric_noise_gets_variance_weights, 0, 2);
    tcase_add_test(tests, test_booster_ignores_out_of_bag_outcomes);
    tcase_add_loop_test(tests, test_quadratic_derivatives_match_finite_differences, 0, 2);
    tcase_add_loop_test(tests, test_plan_minimizes_a_logistic_loss, 0, 2);
}
