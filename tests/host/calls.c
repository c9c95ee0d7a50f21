#include "host/calls.h"

#include <string.h>

#include "base/error.h"
#include "base/sort.h"
#include "math/random.h"
#include "options/options.h"

static void check_contract(call_context *s, bool condition, const char *description)
{
    if (!condition && !s->violation)
        s->violation = description;
}

static void hash_doubles(call_context *s, const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        s->digest = rt_hash(s->digest, rt_get_sort_key(values[i]));
}

static void hash_bytes(call_context *s, const void *bytes, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        s->digest = rt_hash(s->digest, ((const unsigned char *)bytes)[i]);
}

/* Each of these takes a call's status and its result, which it hashes and frees. */

static rtree_status consume_table(call_context *s, rtree_status status, rtree_table **created)
{
    check_contract(s, status == RTREE_OK || !*created, "a failure makes no table");
    hash_doubles(s, rtree_table_values(*created),
                 rtree_table_rows(*created) * rtree_table_columns(*created));
    rtree_table_free(*created);
    return status;
}

static rtree_status consume_buffer(call_context *s, rtree_status status, rtree_buffer **created)
{
    check_contract(s, (status == RTREE_OK) == (*created != nullptr),
                   "only a success makes a buffer");
    hash_bytes(s, rtree_buffer_bytes(*created), rtree_buffer_size(*created));
    rtree_buffer_free(*created);
    return status;
}

static rtree_status consume_weights(call_context *s, rtree_status status, rtree_weights **created)
{
    check_contract(s, (status == RTREE_OK) == (*created != nullptr),
                   "only a success makes weights");
    for (int64_t query = 0; query < rtree_weights_rows(*created); query++) {
        const int64_t *offsets = rtree_weights_offsets(*created) + query;
        double sum = 0;
        for (int64_t k = offsets[0]; k < offsets[1]; k++)
            sum += rtree_weights_values(*created)[k];
        check_contract(s, offsets[0] == offsets[1] || fabs(sum - 1) < 1e-9, "weights sum to 1");
        hash_doubles(s, rtree_weights_values(*created) + offsets[0], offsets[1] - offsets[0]);
    }
    rtree_weights_free(*created);
    return status;
}

static rtree_status consume_forest(call_context *s, rtree_status status, rtree_forest **created)
{
    check_contract(s, (status == RTREE_OK) == (*created != nullptr),
                   "only a success makes a forest");
    rtree_buffer *stored = nullptr;
    if (status == RTREE_OK)
        status = consume_buffer(s, rtree_forest_save_buffer(*created, &stored, &s->err), &stored);
    rtree_forest_free(*created);
    return status;
}

static rtree_status consume_tree(call_context *s, rtree_status status, rtree_tree **created)
{
    check_contract(s, (status == RTREE_OK) == (*created != nullptr), "only a success makes a tree");
    rtree_table *nodes = nullptr;
    if (status == RTREE_OK)
        status = consume_table(s, rtree_tree_nodes(*created, &nodes, &s->err), &nodes);
    rtree_tree_free(*created);
    return status;
}

/* Results in the session's own arrays. */
static rtree_status hash_result_arrays(call_context *s, rtree_status status)
{
    enum { HASHED_COUNT = 256 };
    if (status == RTREE_OK) {
        hash_doubles(s, s->first, HASHED_COUNT);
        hash_doubles(s, s->second, HASHED_COUNT);
        hash_bytes(s, s->integers, HASHED_COUNT);
    }
    return status;
}

static rtree_status check_estimates(call_context *s, rtree_status status, int64_t rows)
{
    int64_t outputs = 0;
    RT_TRY(status);
    RT_TRY(s->handle->outputs_for(s->model, s->options, &outputs, &s->err));
    for (int64_t i = 0; i < rows * outputs; i++) {
        check_contract(s, !isnan(s->first[i]) || s->integers[i / outputs],
                       "a NaN estimate has a reason");
        check_contract(s, !isnan(s->second[i]) || s->integers[i / outputs],
                       "a NaN error has a reason");
        check_contract(s, !(s->second[i] < 0), "no standard error is negative");
    }
    return hash_result_arrays(s, status);
}

static rtree_status predict(call_context *s)
{
    return check_estimates(s,
                           s->handle->predict(s->model, &s->x, s->options, s->first, nullptr,
                                              s->integers, CAPACITY, &s->err),
                           s->x.rows);
}

static rtree_status predict_with_errors(call_context *s)
{
    return check_estimates(s,
                           s->handle->predict(s->model, &s->x, s->options, s->first, s->second,
                                              s->integers, CAPACITY, &s->err),
                           s->x.rows);
}

static rtree_status predict_out_of_bag(call_context *s)
{
    return check_estimates(s,
                           rtree_forest_predict_oob_detailed(s->model, s->data, s->options,
                                                             s->first, s->second, s->third,
                                                             s->integers, CAPACITY, &s->err),
                           s->score.rows);
}

static rtree_status save_and_load(call_context *s)
{
    rtree_buffer *stored = nullptr, *again = nullptr;
    void *loaded = nullptr;
    RT_TRY(s->handle->save_buffer(s->model, &stored, &s->err));
    int64_t size = rtree_buffer_size(stored);
    rtree_status status =
        s->handle->load_buffer(rtree_buffer_bytes(stored), size, &loaded, &s->err);
    check_contract(s, status == RTREE_OK || status == RTREE_OUT_OF_MEMORY, "a saved model loads");
    if (status == RTREE_OK)
        status = s->handle->save_buffer(loaded, &again, &s->err);
    if (status == RTREE_OK)
        check_contract(s,
                       rtree_buffer_size(again) == size &&
                           memcmp(rtree_buffer_bytes(again), rtree_buffer_bytes(stored), size) == 0,
                       "a loaded model saves the same bytes");
    rtree_buffer_free(again);
    s->handle->free(loaded);
    consume_buffer(s, RTREE_OK, &stored);
    return status;
}

/* Predicts with a new policy tree, then hashes and frees it. */
static rtree_status consume_policy(call_context *s, rtree_status status, rtree_tree **created)
{
    if (status != RTREE_OK)
        return consume_tree(s, status, created);
    status = hash_result_arrays(
        s, rtree_tree_predict_actions(*created, &s->x, s->options, s->integers, CAPACITY, &s->err));
    if (status == RTREE_OK)
        return consume_tree(s, status, created);
    rtree_tree_free(*created);
    return status;
}

/* Succeeds on data with several outcome columns, which are then the rewards. */
static rtree_status fit_policy(call_context *s)
{
    rtree_tree *tree = nullptr;
    return consume_policy(s, rtree_tree_fit_policy(s->data, s->options, &tree, &s->err), &tree);
}

/* Uses 2 folds and one split, since the allocation tests repeat a call for each allocation. */
static rtree_status learn_policy(call_context *s)
{
    rtree_options options = rt_options_overlay(s->options, nullptr);
    rt_option_set_int(&options, RT_KEY_FOLDS, 2);
    rt_option_set_int(&options, RT_KEY_MAX_DEPTH, 1);
    rtree_table *value = nullptr;
    rtree_tree *tree = nullptr;
    rtree_status status =
        rtree_forest_learn_policy(s->model, s->data, nullptr, &options, &value, &tree, &s->err);
    return consume_policy(s, consume_table(s, status, &value), &tree);
}

static int32_t evaluate_linear_population(void *context, const double *x, double *values)
{
    /* Exact, because a callback runs in the rounding mode of the host. */
    values[0] = copysign(x[0], *(const double *)context);
    values[1] = values[2] = 1;
    return 0;
}

/* The other calls differ only in their arguments. */
#define MODEL s->model
#define DATA s->data, s->options
#define POINTS &s->x, s->options
#define ONE_ARRAY s->first, CAPACITY
#define TWO_ARRAYS s->first, s->second, CAPACITY
#define ANY(index) s->any[index]
#define ROW(...)                                       \
    (&(rtree_matrix){(const double[]){__VA_ARGS__}, 1, \
                     sizeof((const double[]){__VA_ARGS__}) / sizeof(double), 0, 1, RTREE_FLOAT64})

#define CALL(handle, kind, name, function, ...)                                     \
    static rtree_status name##_call(call_context *s)                                \
    {                                                                               \
        rtree_##kind *created = nullptr;                                            \
        return consume_##kind(s, rtree_##function(__VA_ARGS__, &s->err), &created); \
    }
#define NUMBERS(handle, name, function, ...)                                  \
    static rtree_status name##_call(call_context *s)                          \
    {                                                                         \
        return hash_result_arrays(s, rtree_##function(__VA_ARGS__, &s->err)); \
    }
#include "host/calls.def"
#undef NUMBERS
#undef CALL

const call calls[] = {
    {"predict", EVERY_HANDLE, predict},
    {"predict_with_errors", EVERY_HANDLE, predict_with_errors},
    {"save_and_load", EVERY_HANDLE, save_and_load},
    {"predict_out_of_bag", FOREST, predict_out_of_bag},
    {"learn_policy", FOREST, learn_policy},
    {"fit_policy", FOREST, fit_policy},
#define NUMBERS(handle, name, ...) {#name, handle, name##_call},
#define CALL(handle, kind, name, ...) {#name, handle, name##_call},
#include "host/calls.def"
    {nullptr, 0, nullptr},
};

void init_call_context(call_context *s, const handle *kind, const void *model, const dataset *from,
                       const rtree_data *data, const rtree_options *options)
{
    memset(s, 0, sizeof *s);
    s->handle = kind;
    s->model = model;
    s->data = data;
    s->options = options;
    s->any = from->queries;
    s->x = (rtree_matrix){from->queries, QUERY_ROW_COUNT, from->columns, from->columns, 1,
                          RTREE_FLOAT64};
    s->score =
        (rtree_matrix){from->roles[OUTCOME], from->rows, 1, from->outcome_count, 1, RTREE_FLOAT64};
}

rtree_status run_call(call_context *s, const call *entry)
{
    int kind = entry->handle == NO_HANDLE ? TREE : entry->handle;
    if (kind != EVERY_HANDLE && &handles[kind] != s->handle)
        return RTREE_OK;
    memset(s->first, 0, sizeof s->first);
    memset(s->second, 0, sizeof s->second);
    memset(s->integers, 0, sizeof s->integers);
    s->err.message[0] = '\0';
    rtree_status status = entry->run(s);
    check_contract(s, status == RTREE_OK || s->err.message[0], "a failure has a message");
    s->digest = rt_hash(s->digest, (uint64_t)status);
    return status;
}

uint64_t run_all_calls(call_context *s)
{
    for (const call *entry = calls; entry->name; entry++)
        run_call(s, entry);
    return s->digest;
}
