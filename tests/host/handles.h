/* The functions that the three kinds of model share, behind one interface. */
#ifndef TESTS_HOST_HANDLES_H
#define TESTS_HOST_HANDLES_H

#include "rtree/rtree.h"

typedef struct handle {
    const char *name;
    rtree_status (*fit)(const rtree_data *, const rtree_options *, void **, rtree_error *);
    rtree_status (*fit_memory)(const rtree_data *, const rtree_options *, int64_t *, rtree_error *);
    rtree_status (*outputs_for)(const void *, const rtree_options *, int64_t *, rtree_error *);
    /* Estimates, standard errors and reasons. */
    rtree_status (*predict)(const void *, const rtree_matrix *, const rtree_options *, double *,
                            double *, rtree_reason *, int64_t, rtree_error *);
    const rtree_schema *(*schema)(const void *);
    rtree_status (*save)(const void *, const char *, rtree_error *);
    rtree_status (*load)(const char *, void **, rtree_error *);
    rtree_status (*save_buffer)(const void *, rtree_buffer **, rtree_error *);
    rtree_status (*load_buffer)(const void *, int64_t, void **, rtree_error *);
    void (*free)(void *);
} handle;

/* In the order of rt_model_kind. */
enum { FOREST, TREE, KERNEL, HANDLE_COUNT };
extern const handle handles[HANDLE_COUNT];

#endif
