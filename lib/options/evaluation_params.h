/* The typed options of confidence intervals and of losses on test data. */
#ifndef RT_OPTIONS_EVALUATION_PARAMS_H
#define RT_OPTIONS_EVALUATION_PARAMS_H

#include "options/options.h"

typedef struct rt_interval_options {
    double confidence;
    bool bias_correction; /* for a kernel; true unless the option is set to 0 */
} rt_interval_options;

/* Parses `call_options`, which may be nullptr, overlaid on `fit_options`. */
rt_interval_options rt_parse_interval_options(const rtree_options *fit_options,
                                              const rtree_options *call_options);

/* Returns a view with the options for the sampling units and nuisance models of a test set. It
 * takes from the model only what defines the estimand, so that the losses of models with different
 * hyperparameters are comparable. */
rtree_options rt_make_test_set_options(const rtree_options *fit_options,
                                       const rtree_options *call_options);

#endif
