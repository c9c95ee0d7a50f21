#include "train/linear_design.h"

/* The weighted standard deviation; 1 for a constant feature, whose slope is then 0. */
static double compute_standard_deviation(const rt_sample *sample, const double *values,
                                         int64_t stride)
{
    double offset = values[sample->unit_rows[0] * stride], range = 0, mean = 0, squares = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        range = fmax(range, fabs(values[sample->unit_rows[i] * stride] - offset));
    for (int pass = 0; pass < 2 && range > 0; pass++)
        for (int64_t i = 0; i < sample->active_row_count; i++) {
            int64_t row = sample->unit_rows[i];
            double weight = rt_get_weight(sample->weight, row) / (double)sample->active_row_count;
            double value = (values[row * stride] - offset) / range;
            if (pass == 0)
                mean += weight * value;
            else
                squares += weight * (value - mean) * (value - mean);
        }
    return squares > 0 ? range * sqrt(squares) : 1;
}

rtree_status rt_linear_design_create(const rt_train_context *context, rtree_error *err)
{
    rt_linear_design *linear = &context->forest->linear;
    rt_arena *arena = &context->forest->arena;
    const rt_ranks *ranks = context->ranks;
    RT_TRY(rt_parse_feature_list(&context->options, RT_FEATURES_LINEAR, context->data.x.cols, arena,
                                 &linear->feature_indices, &linear->feature_count, err));
    if (linear->feature_count == 0)
        return RTREE_OK;
    if (!context->score.type->supports_polynomial)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "the %s score has no local linear form, so "
                            "linear_columns cannot be set",
                            context->score.type->name);
    linear->scales = RT_NEW(arena, double, linear->feature_count);
    linear->values = RT_NEW(arena, double, ranks->row_count * linear->feature_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t t = 0; t < linear->feature_count; t++) {
        int32_t j = linear->feature_indices[t];
        if (ranks->feature_ranks[j].level_count > 0)
            return rt_set_error(err, RTREE_INVALID_OPTION,
                                "linear_columns has the categorical column %s",
                                rt_schema_identify_feature(&context->input->schema, j).text);
        for (int64_t row = 0; row < ranks->row_count; row++) {
            double value = rt_get_weight(context->sample.weight, row) > 0
                               ? rt_feature_view_get(&ranks->features, row, j)
                               : 0;
            if (isnan(value))
                return rt_set_error(
                    err, RTREE_INVALID_DATA,
                    "x in row %" PRId64 " is missing in column %s, one of linear_columns", row,
                    rt_schema_identify_feature(&context->input->schema, j).text);
            linear->values[row * linear->feature_count + t] = value;
        }
        linear->scales[t] =
            compute_standard_deviation(&context->sample, linear->values + t, linear->feature_count);
    }
    return RTREE_OK;
}
