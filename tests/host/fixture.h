/* The data and options of one scenario. All of it is freed when the test ends. */
#ifndef TESTS_HOST_FIXTURE_H
#define TESTS_HOST_FIXTURE_H

#include "host/calls.h"
#include "host/faults.h"
#include "support/support.h"

typedef struct fixture {
    scenario scenario;
    const handle *handle;
    dataset *dataset;
    rtree_data *data;
    rtree_options *options;       /* of the fit */
    rtree_options *query_options; /* of the calls on the model */
} fixture;

/* Small and on one thread, unless `options` says otherwise. */
fixture create_fixture(scenario selected, int64_t rows, const char *options);
/* The base scenario with this handle and score. */
scenario find_scenario(int kind, const char *score);
/* Recreates the data handle, after a change to the dataset. `x` may be nullptr. */
void rebuild_fixture_data(fixture *t, const rtree_matrix *x);
/* These fail the test unless they succeed. */
void *fit_fixture(const fixture *t);
rtree_forest *fit_tree_range(const fixture *t, int64_t first_tree, int64_t tree_count);
call_context *create_call_context(const fixture *t, const void *model);
/* The estimates at the dataset's queries, followed by their standard errors. */
double *predict_queries(const fixture *t, const void *model, int64_t *count);

/* Fits, makes every call and frees the model. It asserts nothing, so any thread may run it. 0 if
 * the fit fails. */
uint64_t compute_fixture_digest(const fixture *t, call_context *s);

/* Names the scenario in a failure. */
#define ASSERT_SCENARIO(t, condition) \
    ck_assert_msg(condition, "%s: %s (%s)", (t)->scenario.name, #condition, err.message)

#endif
