/* Each allocation of each call fails in turn. The call must report it and leak nothing, or else
 * succeed without that memory and give the same result.
 *
 * The time is quadratic in a call's allocations. Past a hundred, most are repeats in loops over
 * trees, and only those on a new path fail, unless RTREE_EVERY_ALLOCATION is set. */
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "host/fixture.h"

typedef struct operation {
    const fixture *fixture;
    call_context *call_context;
    const call *call;
    const rtree_forest *parts[2];
    char path[96];
} operation;

static void fail_each_allocation(operation *a, const char *name, rtree_status (*run)(operation *))
{
    static bool is_new_path[1 << 19];
    call_context *s = a->call_context;
    s->digest = 0;
    start_tracking(NEVER, NEVER);
    track_new_call_paths(is_new_path, sizeof is_new_path);
    rtree_status baseline = run(a);
    int64_t allocations = stop_tracking().allocations;
    uint64_t digest = s->digest;
    bool every = allocations <= 100 || getenv("RTREE_EVERY_ALLOCATION");
    ck_assert_int_le(allocations, sizeof is_new_path);
    for (int64_t failing = 0; failing < allocations; failing++) {
        if (!every && !is_new_path[failing])
            continue;
        s->digest = 0;
        s->err.message[0] = '\0';
        start_tracking(failing, NEVER);
        rtree_status status = run(a);
        int64_t leaked = stop_tracking().live;
        bool reported = status == RTREE_OUT_OF_MEMORY && strstr(s->err.message, "memory");
        if (leaked || s->violation || !(reported || (status == baseline && s->digest == digest)))
            ck_abort_msg("%s, %s: allocation %d of %d: status %d \"%s\", %d bytes leaked; %s",
                         a->fixture->scenario.name, name, (int)failing, (int)allocations, status,
                         s->err.message, (int)leaked, s->violation ? s->violation : "");
    }
}

/* Hashes a new model's predictions, and frees it. */
static rtree_status hash_and_free_model(call_context *s, rtree_status status, void **created)
{
    if (status != RTREE_OK)
        return *created ? RTREE_INVALID_ARGUMENT : status;
    const void *baseline = s->model;
    s->model = *created;
    status = run_call(s, &calls[0]);
    s->model = baseline;
    s->handle->free(*created);
    return status;
}

static rtree_status fit_model(operation *a)
{
    const fixture *t = a->fixture;
    void *model = a;
    return hash_and_free_model(a->call_context,
                               t->handle->fit(t->data, t->options, &model, &a->call_context->err),
                               &model);
}

/* The sum over two blocks that have the same rows. */
static int32_t double_values(void *, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] *= 2;
    return 0;
}

static rtree_status fit_block(operation *a)
{
    rtree_forest *forest = nullptr;
    rtree_status status =
        rtree_forest_fit_block(a->fixture->data, a->fixture->options, 0, 2, double_values, nullptr,
                               &forest, &a->call_context->err);
    return hash_and_free_model(a->call_context, status, &(void *){forest});
}

static rtree_status estimate_memory(operation *a)
{
    const fixture *t = a->fixture;
    int64_t bytes = 0;
    return t->handle->fit_memory(t->data, t->options, &bytes, &a->call_context->err);
}

static rtree_status make_call(operation *a)
{
    return run_call(a->call_context, a->call);
}

static rtree_status save_and_load_file(operation *a)
{
    call_context *s = a->call_context;
    void *model = a;
    RT_TRY(s->handle->save(s->model, a->path, &s->err));
    return hash_and_free_model(s, s->handle->load(a->path, &model, &s->err), &model);
}

static rtree_status create_inputs(operation *a)
{
    rtree_error *error = &a->call_context->err;
    rtree_data *data = nullptr;
    RT_TRY(create_data_handle(a->fixture->dataset, nullptr, &data, error));
    rtree_data_free(data);
    rtree_options *options = nullptr;
    RT_TRY(rtree_options_copy(a->fixture->options, &options, error));
    rtree_status status = rtree_options_set_double(options, "quantiles", 0.5, error);
    rtree_options_free(options);
    return status;
}

static rtree_status find_pruning_path(operation *a)
{
    rtree_table *path = nullptr;
    RT_TRY(rtree_tree_pruning_path(a->fixture->data, a->fixture->options, &path,
                                   &a->call_context->err));
    rtree_table_free(path);
    return RTREE_OK;
}

static rtree_status fit_given_cells(operation *a)
{
    const fixture *t = a->fixture;
    call_context *s = a->call_context;
    const double nodes[] = {0, 0.5, 1, 2, -1, 0, 0, 0, -1, 0, 0, 0};
    rtree_matrix cuts = wrap_matrix(nodes, 1, 2), partition = wrap_matrix(nodes, 3, 4);
    rtree_tree *tree = nullptr;
    RT_TRY(rtree_tree_fit_grid(t->data, &cuts, t->options, &tree, &s->err));
    rtree_tree_free(tree);
    RT_TRY(rtree_tree_fit_partition(t->data, &partition, t->options, &tree, &s->err));
    rtree_tree_free(tree);
    return RTREE_OK;
}

static rtree_status fit_nuisances(operation *a)
{
    rtree_table *fits = nullptr;
    RT_TRY(rtree_forest_fit_centring(a->fixture->data, a->fixture->options, &fits,
                                     &a->call_context->err));
    rtree_table_free(fits);
    return RTREE_OK;
}

static rtree_status merge_parts(operation *a)
{
    rtree_forest *merged = nullptr;
    rtree_status status = rtree_forest_merge(a->parts, 2, &merged, &a->call_context->err);
    return hash_and_free_model(a->call_context, status, &(void *){merged});
}

static void fail_allocations_in_all_calls(scenario selected)
{
    fixture t = create_fixture(selected, 60, "trees=4 centring_trees=8 folds=2 bandwidth_rows=20");
    operation a = {.fixture = &t, .call_context = create_call_context(&t, fit_fixture(&t))};
    a.call_context->x.rows = 2;
    (void)snprintf(a.path, sizeof a.path, "allocation-%s.rtree", t.scenario.name);
    fail_each_allocation(&a, "inputs", create_inputs);
    fail_each_allocation(&a, "fit_memory", estimate_memory);
    fail_each_allocation(&a, "fit", fit_model);
    fail_each_allocation(&a, "file", save_and_load_file);
    for (a.call = calls; a.call->name; a.call++)
        fail_each_allocation(&a, a.call->name, make_call);
    if (t.handle == &handles[TREE]) {
        fail_each_allocation(&a, "pruning_path", find_pruning_path);
        fail_each_allocation(&a, "given cells", fit_given_cells);
    }
    if (t.handle == &handles[FOREST]) {
        fail_each_allocation(&a, "fit_centring", fit_nuisances);
        fail_each_allocation(&a, "fit_block", fit_block);
        a.parts[0] = fit_tree_range(&t, 0, 2);
        a.parts[1] = fit_tree_range(&t, 2, 2);
        fail_each_allocation(&a, "merge", merge_parts);
    }
    (void)remove(a.path);
}

START_TEST(test_allocation_failure_is_reported_without_leaks)
{
    for (int i = 0; i < count_scenarios(); i++)
        if (get_scenario(i).handle == &handles[_i])
            fail_allocations_in_all_calls(get_scenario(i));
}
END_TEST

enum { STUDY_ROW_COUNT = 60, PERIOD_COUNT = 2 };

/* The calls of calls.def refuse a dose-response curve, because no scenario has a dose. */
START_TEST(test_dose_response_reports_allocation_failure)
{
    fixture t = create_fixture(find_scenario(FOREST, "causal"), STUDY_ROW_COUNT,
                               "trees=4 centring_trees=8");
    for (int64_t row = 0; row < STUDY_ROW_COUNT; row++)
        t.dataset->roles[TREATMENT][row] += (double)(row * 7 % 11) / 4;
    rebuild_fixture_data(&t, nullptr);
    operation a = {.fixture = &t, .call_context = create_call_context(&t, fit_fixture(&t))};
    for (a.call = calls; strcmp(a.call->name, "dose_response") != 0;)
        a.call++;
    ck_assert_msg(make_call(&a) == RTREE_OK, "%s", a.call_context->err.message);
    fail_each_allocation(&a, a.call->name, make_call);
}
END_TEST

static rtree_status fit_panel(operation *a)
{
    double indices[STUDY_ROW_COUNT][2];
    for (int row = 0; row < STUDY_ROW_COUNT; row++) {
        indices[row][0] = floor((double)row / PERIOD_COUNT);
        indices[row][1] = row % PERIOD_COUNT;
    }
    rtree_matrix units = {indices[0], STUDY_ROW_COUNT, 1, 2, 1, RTREE_FLOAT64}, periods = units;
    periods.values = &indices[0][1];
    rtree_forest *forest = nullptr;
    rtree_table *moments = nullptr;
    rtree_status status = rtree_panel_fit(a->fixture->data, &units, &periods, a->fixture->options,
                                          &forest, &moments, &a->call_context->err);
    rtree_table_free(moments);
    return hash_and_free_model(a->call_context, status, &(void *){forest});
}

/* Every other unit adopts the treatment in the second period. */
START_TEST(test_panel_fit_reports_allocation_failure)
{
    fixture t = create_fixture(find_scenario(FOREST, "causal"), STUDY_ROW_COUNT,
                               "trees=4 centring_trees=8");
    for (int64_t row = 0; row < STUDY_ROW_COUNT; row++)
        t.dataset->roles[TREATMENT][row] = row % (2 * (int64_t)PERIOD_COUNT) == 1;
    rebuild_fixture_data(&t, nullptr);
    operation a = {.fixture = &t, .call_context = create_call_context(&t, nullptr)};
    ck_assert_msg(fit_panel(&a) == RTREE_OK, "%s", a.call_context->err.message);
    fail_each_allocation(&a, "panel_fit", fit_panel);
}
END_TEST

/* The effect is the product of two features, which the initial model fits as an interaction. */
START_TEST(test_interaction_fit_reports_allocation_failure)
{
    fixture t = create_fixture(find_scenario(FOREST, "causal"), 2 * (int64_t)STUDY_ROW_COUNT,
                               "trees=4 centring_trees=8 additive_start=yes");
    for (int64_t row = 0; row < t.dataset->rows; row++) {
        const double *x = t.dataset->x + row * t.dataset->columns;
        t.dataset->roles[OUTCOME][row] +=
            100 * (x[0] - 0.5) * (x[1] - 0.5) * (t.dataset->roles[TREATMENT][row] - 0.5);
    }
    rebuild_fixture_data(&t, nullptr);
    operation a = {.fixture = &t, .call_context = create_call_context(&t, nullptr)};
    ck_assert_msg(fit_model(&a) == RTREE_OK, "%s", a.call_context->err.message);
    fail_each_allocation(&a, "fit", fit_model);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_allocation_failure_is_reported_without_leaks, 0, HANDLE_COUNT);
    tcase_add_test(tests, test_dose_response_reports_allocation_failure);
    tcase_add_test(tests, test_panel_fit_reports_allocation_failure);
    tcase_add_test(tests, test_interaction_fit_reports_allocation_failure);
}
