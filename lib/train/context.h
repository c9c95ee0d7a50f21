/* The state of one training run. */
#ifndef RT_TRAIN_CONTEXT_H
#define RT_TRAIN_CONTEXT_H

#include "base/collective.h"
#include "forest/forest.h"
#include "forest/tree_params.h"

/* Must not be moved after rt_train_context_init. */
typedef struct rt_train_context {
    rtree_options
        options; /* a view of the caller's, updated with the values that training selects */
    rt_forest_params params; /* parsed from `options` */
    const rtree_data *input; /* as the caller gave it */
    rtree_data data; /* a view of `input` with every nuisance estimate that the score requires */
    const rt_score_type *score_type;
    const rt_ranks *ranks; /* nullptr until a random forest needs them */
    rt_sample sample;
    rt_score score;
    rt_tree_params tree_params;
    /* A surrogate is a random forest that only gives weights. Its leaves list their rows, and
     * unless surrogate_queries is nullptr, only the branches that contain those points are grown.
     */
    bool is_surrogate;
    const rt_feature_view *surrogate_queries;
    const char *fallback_reason;     /* nullptr, or why the data allow only a random forest */
    const rt_collective *collective; /* nullptr, unless `input` is one block of a distributed fit */
    rt_arena scratch;
    rtree_forest *forest; /* owned until rt_train_context_finish */
} rt_train_context;

/* Validates the options, and the features, and creates the sample. `ranks` may be nullptr. Sets
 * context->data to `input`; the caller adds any missing nuisance estimate to it before
 * rt_train_context_create_score. Call rt_train_context_finish whatever the status. */
[[nodiscard]] rtree_status rt_train_context_init(rt_train_context *context, const rtree_data *input,
                                                 const rt_ranks *ranks,
                                                 const rtree_options *options, rtree_error *err);

/* Ranks the features, unless context->ranks is already set. */
[[nodiscard]] rtree_status rt_train_context_create_ranks(rt_train_context *context,
                                                         rtree_error *err);

/* Creates the score from context->data, and resolves the tree parameters that depend on it. */
[[nodiscard]] rtree_status rt_train_context_create_score(rt_train_context *context,
                                                         rtree_error *err);

/* Replaces the context's options, and the parameters and sampling that derive from them. */
[[nodiscard]] rtree_status rt_train_context_set_options(rt_train_context *context,
                                                        const rtree_options *options,
                                                        rtree_error *err);

/* Frees the context and returns `status`. If that is RTREE_OK, transfers the forest to `out` and
 * sets the score's warning, if any. */
[[nodiscard]] rtree_status rt_train_context_finish(rt_train_context *context, rtree_status status,
                                                   rtree_forest **out, rtree_error *err);

#endif
