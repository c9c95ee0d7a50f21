/* The public calls besides the fits, in a form that a test can loop over. */
#ifndef TESTS_HOST_CALLS_H
#define TESTS_HOST_CALLS_H

#include "host/scenarios.h"

enum { CAPACITY = 4096 };

typedef struct call_context {
    const handle *handle;
    const void *model;
    const rtree_data *data; /* the training data */
    const rtree_options *options;
    rtree_matrix x;     /* query points */
    rtree_matrix score; /* any one finite column, with a row for each training row */
    const double *any;  /* QUERY_ROW_COUNT numbers */
    rtree_error err;

    uint64_t digest;       /* of every result so far */
    const char *violation; /* the first guarantee of the header that a call violated, or nullptr */
    double first[CAPACITY], second[CAPACITY], third[CAPACITY];
    int32_t integers[CAPACITY];
} call_context;

/* Calls that take no model run beside those on trees. */
enum { EVERY_HANDLE = HANDLE_COUNT, NO_HANDLE };

typedef struct call {
    const char *name;
    int handle;
    rtree_status (*run)(call_context *);
} call;

/* Ends with a nullptr name. */
extern const call calls[];

void init_call_context(call_context *s, const handle *kind, const void *model, const dataset *from,
                       const rtree_data *data, const rtree_options *options);
/* Makes the call, if it is one for this kind of model, and frees what it made. */
rtree_status run_call(call_context *s, const call *entry);
/* Makes every call, whether it succeeds or not. */
uint64_t run_all_calls(call_context *s);

#endif
