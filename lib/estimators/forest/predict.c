/* The public prediction functions. */
#include "forest/forest.h"

rtree_status rtree_forest_predict_detailed(const rtree_forest *forest, const rtree_matrix *x,
                                           const rtree_options *options, double *estimates,
                                           double *std_errors, double *monte_carlo_errors,
                                           rtree_reason *reasons, int64_t capacity,
                                           rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_TRY(rt_matrix_check_query(x, forest->schema.feature_count, err));
    rt_prediction_buffers results = {estimates, std_errors, monte_carlo_errors, reasons, capacity};
    return rt_forest_predict(forest, x, nullptr, options, results, err);
}

rtree_status rtree_forest_predict(const rtree_forest *forest, const rtree_matrix *x,
                                  const rtree_options *options, double *estimates,
                                  double *std_errors, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rtree_forest_predict_detailed(forest, x, options, estimates, std_errors, nullptr,
                                         nullptr, capacity, err);
}

rtree_status rtree_forest_predict_oob_detailed(const rtree_forest *forest, const rtree_data *data,
                                               const rtree_options *options, double *estimates,
                                               double *std_errors, double *monte_carlo_errors,
                                               rtree_reason *reasons, int64_t capacity,
                                               rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_prediction_buffers results = {estimates, std_errors, monte_carlo_errors, reasons, capacity};
    return rt_forest_predict_training_data(forest, data, options, results, err);
}

rtree_status rtree_forest_predict_oob(const rtree_forest *forest, const rtree_data *data,
                                      const rtree_options *options, double *estimates,
                                      double *std_errors, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rtree_forest_predict_oob_detailed(forest, data, options, estimates, std_errors, nullptr,
                                             nullptr, capacity, err);
}
