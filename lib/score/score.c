/* The operations that are common to all score types. */
#include "score/score.h"

#include "base/sort.h"

/* The number of rows whose moments are buffered at a time. */
static constexpr int BLOCK_ROWS = 64;

rtree_status rt_score_expand_roles(const rtree_data *data, const rt_score_type *type,
                                   rt_arena *arena, rtree_data *view, rtree_error *err)
{
    *view = *data;
    return type->expand_roles ? type->expand_roles(view, arena, err) : RTREE_OK;
}

[[nodiscard]] static rtree_status sort_rows(rt_score *score, rt_arena *arena, rtree_error *err)
{
    if (!score->type->needs_sorted_rows || !score->values || score->sorted_rows)
        return RTREE_OK;
    score->sorted_rows = rt_argsort(score->values, score->column_count, score->row_count, arena);
    return score->sorted_rows ? RTREE_OK : rt_set_out_of_memory(err);
}

rtree_status rt_score_create(const rtree_data *data, const rt_sample *sample,
                             const rtree_options *options, rt_arena *arena, rt_score *score,
                             rtree_error *err)
{
    *score = (rt_score){.row_count = sample->row_count, .weight = sample->weight};
    rt_score_params params = rt_parse_score_params(options);
    rtree_data view;
    RT_TRY(rt_score_find_type(options, &score->type, err));
    RT_TRY(rt_score_expand_roles(data, score->type, arena, &view, err));
    RT_TRY(score->type->read_data(score, &view, &params, arena, err));
    RT_TRY(sort_rows(score, arena, err));
    return score->type->configure(score, &params, arena, err);
}

rtree_status rt_score_copy_for_model(const rt_score *score, bool with_rows,
                                     const rtree_options *options, rt_arena *arena, rt_score *copy,
                                     rtree_error *err)
{
    rt_score result = *score;
    result.constants = RT_NEW_COPY(arena, double, score->constants, score->constant_count);
    result.link_constants =
        RT_NEW_COPY(arena, double, score->link_constants, score->link_constant_count);
    result.domains = RT_NEW_COPY(arena, rt_domain, score->domains, score->domain_count);
    result.values = result.weight = nullptr;
    result.sorted_rows = nullptr;
    if (with_rows && score->values)
        result.values =
            RT_NEW_COPY(arena, double, score->values, score->row_count * score->column_count);
    if (with_rows && score->weight)
        result.weight = RT_NEW_COPY(arena, double, score->weight, score->row_count);
    if (with_rows && score->sorted_rows)
        result.sorted_rows = RT_NEW_COPY(arena, int32_t, score->sorted_rows, score->row_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    *copy = result;
    rt_score_params params = rt_parse_score_params(options);
    return copy->type->configure(copy, &params, arena, err);
}

int64_t rt_score_get_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count)
{
    int64_t type_size = score->type->get_scratch_size
                            ? score->type->get_scratch_size(score, row_count, term_count)
                            : 0;
    return type_size + score->moment_count * (1 + score->output_count + BLOCK_ROWS) + 1;
}

static void average_moments(const rt_score *score, const rt_neighbours *neighbours, double *means,
                            double *block)
{
    int64_t moment_count = score->moment_count;
    memset(means, 0, (size_t)moment_count * sizeof *means);
    for (int64_t first = 0; first < neighbours->row_count; first += BLOCK_ROWS) {
        int64_t row_count = rt_min(BLOCK_ROWS, neighbours->row_count - first);
        score->type->compute_row_moments(score, neighbours->row_indices + first, row_count, block);
        for (int64_t m = 0; m < moment_count; m++) {
            double sum = 0;
            for (int64_t i = 0; i < row_count; i++)
                sum += neighbours->alpha[first + i] * block[i * moment_count + m];
            means[m] += sum;
        }
    }
}

/* The delta method: a row's influence is `jacobian` times (its moments - `means`). */
static void compute_moment_influences(const rt_score *score, const rt_neighbours *neighbours,
                                      const double *means, const double *jacobian,
                                      double *influence, double *block)
{
    int64_t moment_count = score->moment_count, output_count = score->output_count;
    for (int64_t first = 0; first < neighbours->row_count; first += BLOCK_ROWS) {
        int64_t row_count = rt_min(BLOCK_ROWS, neighbours->row_count - first);
        score->type->compute_row_moments(score, neighbours->row_indices + first, row_count, block);
        double *block_influence = influence + first * output_count;
        memset(block_influence, 0, (size_t)(row_count * output_count) * sizeof *block_influence);
        for (int64_t k = 0; k < output_count; k++)
            for (int64_t m = 0; m < moment_count; m++) {
                double slope = jacobian[k * moment_count + m], mean = means[m];
                for (int64_t i = 0; slope != 0 && i < row_count; i++)
                    block_influence[i * output_count + k] +=
                        slope * (block[i * moment_count + m] - mean);
            }
    }
}

static rtree_reason solve_from_moments(const rt_score *score, const rt_neighbours *neighbours,
                                       double *theta, double *influence, double *scratch)
{
    double *means = scratch, *jacobian = means + score->moment_count;
    double *block = jacobian + score->output_count * score->moment_count;
    average_moments(score, neighbours, means, block);
    rtree_reason reason =
        score->type->solve_moments(score, means, theta, influence ? jacobian : nullptr,
                                   block + BLOCK_ROWS * score->moment_count);
    if (influence && reason == RTREE_REASON_NONE)
        compute_moment_influences(score, neighbours, means, jacobian, influence, block);
    return reason;
}

rtree_reason rt_score_solve(const rt_score *score, const rt_neighbours *neighbours, double *theta,
                            double *influence, double *scratch)
{
    const rt_score_type *type = score->type;
    for (int64_t k = 0; k < (1 + neighbours->term_count) * score->output_count; k++)
        theta[k] = NAN;
    if (neighbours->row_count == 0)
        return RTREE_REASON_NO_SUPPORT;
    if (score->moment_count > 0 && (neighbours->term_count == 0 || !type->supports_polynomial))
        return solve_from_moments(score, neighbours, theta, influence, scratch);
    return type->solve_rows(score, neighbours, theta, influence, scratch);
}

void rt_score_set_warning(const rt_score *score, rtree_error *err)
{
    rt_clear_message(err);
    if (score->type->set_warning)
        score->type->set_warning(score, err);
}

rtree_status rt_score_count_outputs(const rt_score *score, const rtree_options *fit_options,
                                    const rtree_options *call_options, int64_t *output_count,
                                    rtree_error *err)
{
    rt_arena arena = {};
    rt_score query;
    rtree_status status =
        rt_score_create_query_view(score, fit_options, call_options, &arena, &query, err);
    *output_count = status == RTREE_OK ? query.output_count : 0;
    rt_arena_free(&arena);
    return status;
}

/* The scores that need sorted rows have composite models, which store link constants instead. */
static bool has_link_constants(const rt_score *score)
{
    return score->type->needs_sorted_rows && !score->values;
}

void rt_write_score(rtree_buffer *out, const rt_score *score)
{
    rt_write_string(out, score->type->name);
    rt_write_count(out, score->outcome_count);
    rt_write_count(out, score->treatment_count);
    rt_write_count(out, score->instrument_count);
    rt_write_count(out, score->constant_count);
    rt_write_doubles(out, score->constants, score->constant_count);
    rt_write_count(out, score->row_count);
    rt_write_count(out, score->column_count);
    rt_write_count(out, score->values != nullptr);
    if (score->values)
        rt_write_doubles(out, score->values, score->row_count * score->column_count);
    rt_write_count(out, score->weight != nullptr);
    if (score->weight)
        rt_write_doubles(out, score->weight, score->row_count);
    rt_write_domains(out, score->domains, score->domain_count);
    rt_write_double(out, score->residual_scale);
    if (has_link_constants(score)) {
        rt_write_count(out, score->link_constant_count);
        rt_write_doubles(out, score->link_constants, score->link_constant_count);
    }
}

/* Reads `length` doubles, and requires each to be finite and >= `min`. */
static const double *read_finite_doubles(rt_reader *in, int64_t length, double min,
                                         const char *field_name)
{
    const double *values = rt_read_doubles(in, length, field_name);
    bool finite = true;
    for (int64_t i = 0; values && i < length; i++)
        finite &= isfinite(values[i]) && values[i] >= min;
    rt_reader_require(in, finite, field_name);
    return values;
}

void rt_read_score(rt_reader *in, const rtree_options *options, rt_score *score)
{
    constexpr int MAX_COLUMNS = 1 << 24;
    constexpr int MAX_ROWS = 1 << 29;
    *score = (rt_score){.type = rt_score_find_type_by_name(rt_read_string(in))};
    if (!rt_reader_require(in, score->type != nullptr, "the score's name") || !score->type)
        return;
    rt_score_params params = rt_parse_score_params(options);
    rt_reader_require(in, strcmp(params.name, score->type->name) == 0, "the option score");
    score->outcome_count = rt_read_count(in, 0, MAX_COLUMNS, "the score's outcomes");
    score->treatment_count = rt_read_count(in, 0, MAX_COLUMNS, "the score's treatments");
    score->instrument_count = rt_read_count(in, 0, MAX_COLUMNS, "the score's instruments");
    rt_reader_require(in, score->type->centred_role_count || score->treatment_count == 0,
                      "the score's treatments");
    score->constant_count = rt_read_count(in, 0, INT32_MAX, "the score's constants");
    score->constants =
        read_finite_doubles(in, score->constant_count, -INFINITY, "the score's constants");
    score->row_count = rt_read_count(in, 1, MAX_ROWS, "the score's rows");
    score->column_count = rt_read_count(in, 1, MAX_COLUMNS, "the score's width");
    if (rt_read_count(in, 0, 1, "the score's values"))
        score->values = read_finite_doubles(in, score->row_count * score->column_count, -INFINITY,
                                            "the score's values");
    if (rt_read_count(in, 0, 1, "the score's weights"))
        score->weight = read_finite_doubles(in, score->row_count, 0, "the score's weights");
    if (in->format_version >= 2) {
        score->domains = rt_read_domains(in, score->outcome_count, &score->domain_count);
        score->residual_scale = rt_read_double(in);
        rt_reader_require(in, score->residual_scale >= 0 && isfinite(score->residual_scale),
                          "the score's residual scale");
    }
    if (in->format_version >= 2 && has_link_constants(score)) {
        score->link_constant_count = rt_read_count(in, 0, INT32_MAX, "the score's link constants");
        score->link_constants = read_finite_doubles(in, score->link_constant_count, -INFINITY,
                                                    "the score's link constants");
    }
    if (in->status == RTREE_OK)
        in->status = sort_rows(score, in->arena, in->err);
    if (in->status != RTREE_OK)
        return;
    rtree_status status = score->type->configure(score, &params, in->arena, in->err);
    if (status == RTREE_OUT_OF_MEMORY)
        in->status = status;
    rt_reader_require(in, status == RTREE_OK, "the score's shape or options");
}
