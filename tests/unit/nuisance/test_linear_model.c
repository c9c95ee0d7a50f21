/* Compares fixed effects and cross-fitting with brute-force sums. */
#include "nuisance/linear_model.h"
#include "support/support.h"

static constexpr int ROW_COUNT = 96;

typedef struct model_fixture {
    double *x, *y, *weights, *cluster;
    rtree_data *data;
    rt_arena arena;
    rt_linear_model model;
} model_fixture;

/* Each cluster has 3 rows. The feature is x[row], with `level_count` levels if that is positive. */
static void init_fixture(model_fixture *fixture, double *x, int level_count)
{
    rt_random random = rt_random_create_stream(1, "linear model", 0);
    *fixture = (model_fixture){.x = x, .cluster = doubles(ROW_COUNT)};
    fixture->y = uniforms(&random, ROW_COUNT);
    fixture->weights = uniforms(&random, ROW_COUNT);
    for (int row = 0; row < ROW_COUNT; row++)
        fixture->cluster[row] = floor(row / 3.0);
    fixture->data = create_data(x, ROW_COUNT, 1, fixture->y);
    set_role(fixture->data, "weight", fixture->weights, ROW_COUNT, 1);
    set_role(fixture->data, "cluster", fixture->cluster, ROW_COUNT, 1);
    if (level_count > 0)
        OK(rtree_data_set_levels(fixture->data, 0, nullptr, level_count, &err));
    rt_sample sample;
    OK(rt_sample_create(fixture->data, nullptr, &fixture->arena, &sample, &err));
    ck_assert(rt_linear_model_init(&fixture->model, &sample, &fixture->arena));
}

/* In case 1 the levels are the clusters, and in case 0 each level spans 4 clusters. */
START_TEST(test_level_effect_excludes_own_cluster_or_row)
{
    double *levels = doubles(ROW_COUNT), actual[ROW_COUNT];
    for (int row = 0; row < ROW_COUNT; row++)
        levels[row] = floor(row / (_i ? 3.0 : 12.0));
    model_fixture fixture;
    init_fixture(&fixture, levels, ROW_COUNT);
    rt_linear_model *model = &fixture.model;
    rt_level_effect effect;
    ck_assert(rt_level_effect_init(&effect, &model->rows, fixture.data, 0, &fixture.arena));
    model->effects = &effect;
    model->effect_count = 1;
    rtree_matrix y = wrap_matrix(fixture.y, ROW_COUNT, 1);
    double scale = rt_linear_model_read_column(model, &y, 0, actual);
    for (int i = 0; i < ROW_COUNT; i++) {
        int row = model->rows.row_indices[i];
        double sum = 0, total_weight = 0;
        for (int other = 0; other < ROW_COUNT; other++)
            if (levels[other] == levels[row] && (_i ? other != row : other / 3 != row / 3)) {
                sum += fixture.weights[other] * fixture.y[other];
                total_weight += fixture.weights[other];
            }
        ck_assert_double_eq_tol(scale * actual[i], fixture.y[row] - sum / total_weight, 1e-12);
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

START_TEST(test_residuals_use_the_regression_of_the_other_folds)
{
    rt_random random = rt_random_create_stream(2, "feature", 0);
    model_fixture fixture;
    init_fixture(&fixture, uniforms(&random, ROW_COUNT), 0);
    rtree_matrix x = wrap_matrix(fixture.x, ROW_COUNT, 1), y = wrap_matrix(fixture.y, ROW_COUNT, 1);
    double actual[ROW_COUNT];
    ck_assert(rt_linear_model_reserve(&fixture.model, 3, &fixture.arena));
    (void)rt_linear_model_push(&fixture.model, &x, 0);
    (void)rt_linear_model_push(&fixture.model, &x, 0); /* linearly dependent */
    (void)rt_linear_model_push(&fixture.model, &y, 0);
    rt_linear_model_pop_residuals(&fixture.model, actual);
    for (int row = 0; row < ROW_COUNT; row++) {
        double total = 0, x_sum = 0, y_sum = 0, xx_sum = 0, xy_sum = 0;
        for (int other = 0; other < ROW_COUNT; other++) {
            double weight = (other / 3 - row / 3) % RT_FOLD_COUNT ? fixture.weights[other] : 0;
            total += weight;
            x_sum += weight * fixture.x[other];
            y_sum += weight * fixture.y[other];
            xx_sum += weight * fixture.x[other] * fixture.x[other];
            xy_sum += weight * fixture.x[other] * fixture.y[other];
        }
        double slope = (xy_sum - x_sum * y_sum / total) / (xx_sum - x_sum * x_sum / total);
        double prediction = y_sum / total + slope * (fixture.x[row] - x_sum / total);
        ck_assert_double_eq_tol(actual[row], fixture.y[row] - prediction, 1e-12);
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_level_effect_excludes_own_cluster_or_row, 0, 2);
    tcase_add_test(tests, test_residuals_use_the_regression_of_the_other_folds);
}
