#include "host/fixture.h"

static void release_data(void *data)
{
    rtree_data_free(data);
}

void rebuild_fixture_data(fixture *t, const rtree_matrix *x)
{
    ASSERT_SCENARIO(t, create_data_handle(t->dataset, x, &t->data, &err) == RTREE_OK);
    defer_free(t->data, release_data);
}

fixture create_fixture(scenario selected, int64_t rows, const char *options)
{
    fixture t = {selected, selected.handle, generate_scenario_data(&selected, rows, 0),
                 nullptr,  nullptr,         nullptr};
    defer_free(t.dataset, free_dataset);
    rebuild_fixture_data(&t, nullptr);
    t.options =
        parse_options("threads=1 trees=16 centring_trees=24 score=%s %s %s %s", selected.score,
                      strcmp(selected.score, "causal_survival") == 0 ? "horizon=2"
                      : strcmp(selected.score, "survival") == 0      ? "times=1,2"
                                                                     : "",
                      selected.options, options);
    t.query_options = parse_options("threads=1 trees=16 replicates=4 grid_points=2 columns=0");
    if (strcmp(selected.score, "custom") == 0) {
        OK(rtree_options_set_score(t.options, residual_score, nullptr, nullptr, &err));
        OK(rtree_options_set_score(t.query_options, residual_score, nullptr, nullptr, &err));
    }
    return t;
}

scenario find_scenario(int kind, const char *score)
{
    int index = kind;
    while (strcmp(get_scenario(index).score, score) != 0)
        index += HANDLE_COUNT;
    return get_scenario(index);
}

void *fit_fixture(const fixture *t)
{
    void *model = nullptr;
    ASSERT_SCENARIO(t, t->handle->fit(t->data, t->options, &model, &err) == RTREE_OK);
    defer_free(model, t->handle->free);
    return model;
}

rtree_forest *fit_tree_range(const fixture *t, int64_t first_tree, int64_t tree_count)
{
    OK(rtree_options_set_int(t->options, "first_tree", first_tree, &err));
    OK(rtree_options_set_int(t->options, "tree_count", tree_count, &err));
    return fit_fixture(t);
}

call_context *create_call_context(const fixture *t, const void *model)
{
    call_context *s = malloc(sizeof *s);
    defer_free(s, free);
    init_call_context(s, t->handle, model, t->dataset, t->data, t->query_options);
    return s;
}

double *predict_queries(const fixture *t, const void *model, int64_t *count)
{
    ASSERT_SCENARIO(t, t->handle->outputs_for(model, t->query_options, count, &err) == RTREE_OK);
    *count *= QUERY_ROW_COUNT;
    double *results = doubles(2 * *count);
    rtree_matrix x = wrap_matrix(t->dataset->queries, QUERY_ROW_COUNT, t->dataset->columns);
    rtree_status status = t->handle->predict(model, &x, t->query_options, results, results + *count,
                                             nullptr, *count, &err);
    if (status == RTREE_UNSUPPORTED) /* a model without standard errors */
        status = t->handle->predict(model, &x, t->query_options, results, nullptr, nullptr, *count,
                                    &err);
    ASSERT_SCENARIO(t, status == RTREE_OK);
    return results;
}

uint64_t compute_fixture_digest(const fixture *t, call_context *s)
{
    void *model = nullptr;
    if (t->handle->fit(t->data, t->options, &model, nullptr) != RTREE_OK)
        return 0;
    init_call_context(s, t->handle, model, t->dataset, t->data, t->query_options);
    run_all_calls(s);
    t->handle->free(model);
    return s->digest;
}
