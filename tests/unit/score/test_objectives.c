/* The boosting objectives, against finite differences of their losses. */
#include "score/objective.h"
#include "support/score_cases.h"

/* More than one block of rt_exp_array. */
static constexpr int ROW_COUNT = 400;
static constexpr int MAX_LINK_COUNT = 5;
static constexpr int CELL_COUNT = ROW_COUNT * MAX_LINK_COUNT;

typedef struct objective_fixture {
    rt_arena arena;
    rt_sample sample;
    rt_score score;
    rt_objective objective;
    float raw[CELL_COUNT], gradients[CELL_COUNT], hessians[CELL_COUNT];
} objective_fixture;

/* A pilot that finds no signal. */
static rtree_status fit_constant_pilot(void *context, const rt_objective *objective,
                                       rt_pilot_result *result, rtree_error *error)
{
    static const float zeros[CELL_COUNT];
    (void)context, (void)objective, (void)error;
    *result = (rt_pilot_result){.raw = zeros};
    return RTREE_OK;
}

/* Every tenth row has weight 0. Returns false for a score that test_objectives does not cover. */
static bool create_fixture(objective_fixture *fixture, const score_case *test_case)
{
    if (!test_case->psi || strstr(test_case->options, "quantile"))
        return false;
    score_dataset dataset = generate_dataset(test_case, ROW_COUNT, 3);
    dataset.weight = doubles(ROW_COUNT);
    for (int row = 0; row < ROW_COUNT; row++)
        dataset.weight[row] = row % 10;
    const rtree_data *data = create_case_data(&dataset, false);
    const rtree_options *options = create_case_options(&dataset, "");
    OK(rt_sample_create(data, options, &fixture->arena, &fixture->sample, &err));
    OK(rt_score_create(data, &fixture->sample, options, &fixture->arena, &fixture->score, &err));
    rt_objective_data objective_data = {.score = &fixture->score,
                                        .sample = &fixture->sample,
                                        .outcome = data->roles[RT_ROLE_OUTCOME],
                                        .pilot = {.fit = fit_constant_pilot}};
    OK(fixture->score.type->objective->create(&objective_data, &fixture->arena, &fixture->objective,
                                              &err));
    return true;
}

static rt_objective_batch get_batch(const objective_fixture *fixture)
{
    return (rt_objective_batch){fixture->sample.unit_rows, fixture->sample.active_row_count,
                                fixture->raw};
}

static void compute_gradients(objective_fixture *fixture)
{
    fixture->objective.type->compute_gradients(&fixture->objective, get_batch(fixture),
                                               fixture->gradients, fixture->hessians);
}

static void shift_raw_values(objective_fixture *fixture, int64_t output, float shift)
{
    for (int row = 0; row < ROW_COUNT; row++)
        fixture->raw[row * fixture->objective.output_count + output] += shift;
}

static double average_output(const objective_fixture *fixture, const float *values, int64_t output)
{
    const rt_sample *sample = &fixture->sample;
    double sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        sum += sample->weight[sample->unit_rows[i]] *
               values[i * fixture->objective.output_count + output];
    return sum / (double)sample->active_row_count;
}

START_TEST(test_gradients_match_finite_differences)
{
    constexpr float step = 0x1p-12f;
    objective_fixture fixture = {};
    if (!create_fixture(&fixture, &score_cases[_i]))
        return;
    const rt_objective *objective = &fixture.objective;
    rt_random random = rt_random_create_stream(1, "raw values", 0);
    for (int cell = 0; cell < CELL_COUNT; cell++)
        fixture.raw[cell] = (float)(rt_random_below(&random, 256) - 128) / 64;
    compute_gradients(&fixture);
    for (int64_t k = 0; k < objective->output_count; k++) {
        double above[ROW_COUNT], below[ROW_COUNT];
        shift_raw_values(&fixture, k, step);
        objective->type->compute_losses(objective, get_batch(&fixture), above);
        shift_raw_values(&fixture, k, -2 * step);
        objective->type->compute_losses(objective, get_batch(&fixture), below);
        shift_raw_values(&fixture, k, step);
        for (int64_t i = 0; i < fixture.sample.active_row_count; i++) {
            double expected = (above[i] - below[i]) / (2 * step);
            int64_t cell = i * objective->output_count + k;
            /* A kink of the Hessian within the step changes the difference by up to the step. */
            ck_assert_double_eq_tol(fixture.gradients[cell], expected,
                                    step + 1e-5 * fabs(expected));
            ck_assert(fixture.hessians[cell] >= 0 && isfinite(fixture.hessians[cell]));
        }
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

START_TEST(test_base_scores_solve_the_score_on_all_rows)
{
    objective_fixture fixture = {};
    if (!create_fixture(&fixture, &score_cases[_i]))
        return;
    compute_gradients(&fixture);
    /* A discontinuous psi has a mean of up to one row's jump at its root. */
    for (int64_t k = 0; k < fixture.objective.output_count; k++)
        ck_assert_double_eq_tol(average_output(&fixture, fixture.gradients, k), 0,
                                score_cases[_i].is_discontinuous ? 0.02 : 1e-6);
    rt_arena_free(&fixture.arena);
}
END_TEST

/* The Hessians are expectations or bounds, so only their mean follows the gradients' slope. */
START_TEST(test_mean_hessian_bounds_the_slope_within_a_factor_of_two)
{
    constexpr float step = 0x1p-6f;
    objective_fixture fixture = {};
    if (!create_fixture(&fixture, &score_cases[_i]))
        return;
    for (int64_t k = 0; k < fixture.objective.output_count; k++) {
        compute_gradients(&fixture);
        double hessian = average_output(&fixture, fixture.hessians, k);
        double gradient = average_output(&fixture, fixture.gradients, k);
        shift_raw_values(&fixture, k, step);
        compute_gradients(&fixture);
        shift_raw_values(&fixture, k, -step);
        double slope = (average_output(&fixture, fixture.gradients, k) - gradient) / step;
        ck_assert_msg(hessian > 0.95 * slope && hessian < 2 * slope, "%s: Hessian %g, slope %g",
                      score_cases[_i].options, hessian, slope);
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_gradients_match_finite_differences, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_base_scores_solve_the_score_on_all_rows, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_mean_hessian_bounds_the_slope_within_a_factor_of_two, 0,
                        CASE_COUNT);
}
