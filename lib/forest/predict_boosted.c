/* Prediction from a paired boosted forest. docs/boosting.md derives the standard errors. */
#include <string.h>

#include "forest/little_bags.h"
#include "forest/query.h"
#include "score/composite.h"

/* Out of bag, only one half of each group predicts a row. The variance between halves of different
 * groups includes all of a booster's own noise, where the contrast within a group includes half. */
static constexpr double OUT_OF_BAG_VARIANCE_FACTOR = 0.75;
/* The boosters of an effect are shrunk towards a constant alike, so they disagree by less than
 * their error. This factor on their variance gave 95% intervals their coverage in simulations. */
static constexpr double EFFECT_VARIANCE_FACTOR = 4.0 / 3;
/* The step of the central differences of an inverse link, as a fraction of a booster's deviation. A
 * much smaller one would be rounded away in a location far from 0. */
static constexpr double LINK_STEP = 1.0 / 64;

/* The arrays up to `totals` have leaf_width values for each row of the block. */
typedef struct boosted_workspace {
    double *booster_sums;    /* of one booster's leaf values */
    double *group_sums;      /* of the boosters of one group that predict the row */
    double *group_init_sums; /* of their initial models, which group_sums omits */
    double *group_contrasts; /* half of the difference between the means of its two halves */
    double *totals;          /* of the group means */
    int32_t *booster_counts, *group_counts; /* by row: the terms of group_sums and of totals */
    /* Only for errors: the means and contrasts of each row's groups, as rows x groups x width. */
    double *means, *contrasts;
    double *links, *shifted_links;    /* leaf_width */
    double *images[2], *variances[3]; /* output_count */
} boosted_workspace;

typedef struct boosted_job {
    const rt_query *query;
    const rt_score *score;
    rt_prediction_buffers results;
    bool needs_errors;
    boosted_workspace *workspaces;
} boosted_job;

/* Whether a row is predicted like a new one: out of bag, that is a row of no sampling unit. */
static bool is_new_row(const rt_query *query, int64_t row)
{
    return !query->out_of_bag || query->out_of_bag->unit_of_row[row] < 0;
}

/* Adds the values of the trees [begin, end) to `sums`, and with contrast_weight to the contrasts,
 * for the rows in block->rows. */
static void add_trees(const boosted_job *job, rt_query_block *block, int64_t begin, int64_t end,
                      double contrast_weight, const boosted_workspace *workspace, double *sums)
{
    int64_t width = job->query->forest->leaf_width;
    double *booster_sums = workspace->booster_sums;
    if (begin == end || block->row_count == 0)
        return;
    memset(booster_sums, 0, (size_t)(block->count * width) * sizeof *sums);
    rt_query_block_add_values(job->query, block, begin, end, booster_sums);
    bool has_all_rows = block->row_count == block->count;
    /* All the rows are one run of cells. */
    int64_t run_count = has_all_rows ? 1 : block->row_count;
    int64_t run_size = has_all_rows ? block->count * width : width;
    for (int64_t run = 0; run < run_count; run++) {
        int64_t first = block->rows[run] * width;
        for (int64_t cell = first; cell < first + run_size; cell++)
            sums[cell] += booster_sums[cell];
        for (int64_t cell = first;
             job->needs_errors && contrast_weight != 0 && cell < first + run_size; cell++)
            workspace->group_contrasts[cell] += contrast_weight * booster_sums[cell];
    }
}

/* Adds one booster to the group's sums. Its whole-sample rounds count only for new rows, and never
 * in the contrast, in which the booster has contrast_weight. */
static void add_booster(const boosted_job *job, rt_query_block *block, int64_t estimator,
                        double contrast_weight, const boosted_workspace *workspace)
{
    const rt_query *query = job->query;
    const rtree_forest *forest = query->forest;
    int64_t first = estimator * forest->trees_per_estimator;
    rt_booster_config config = rt_forest_get_booster_config(forest, estimator);
    rt_query_block_select_group(query, block, estimator);
    add_trees(job, block, first, first + config.subsample_round_count, contrast_weight, workspace,
              workspace->group_sums);
    int64_t first_init = first + forest->boosting.round_count;
    int64_t first_step =
        first_init + (forest->predictor ? forest->predictor->interaction_count : 0);
    add_trees(job, block, first_init, first_step, contrast_weight, workspace,
              workspace->group_sums);
    if (job->needs_errors || query->out_of_bag || !forest->predictor)
        add_trees(job, block, first_step, first + forest->trees_per_estimator, contrast_weight,
                  workspace, workspace->group_init_sums);
    int64_t new_row_count = 0;
    for (int64_t i = 0; i < block->row_count; i++) {
        int32_t row = block->rows[new_row_count] = block->rows[i];
        workspace->booster_counts[row]++;
        new_row_count += is_new_row(query, block->first_row + row);
    }
    block->row_count = new_row_count;
    add_trees(job, block, first + config.subsample_round_count, first + config.round_count, 0,
              workspace, workspace->group_sums);
}

static void add_group(const boosted_job *job, rt_query_block *block, int64_t group,
                      const boosted_workspace *workspace)
{
    const rtree_forest *forest = job->query->forest;
    int64_t width = forest->leaf_width, size = forest->sampling.group_size;
    size_t byte_count = (size_t)(block->count * width) * sizeof(double);
    memset(workspace->group_sums, 0, byte_count);
    memset(workspace->group_init_sums, 0, byte_count);
    memset(workspace->group_contrasts, 0, byte_count);
    memset(workspace->booster_counts, 0, (size_t)block->count * sizeof(int32_t));
    for (int64_t i = 0; i < size; i++) {
        int64_t half_size = (size + 1 - i % 2) / 2;
        add_booster(job, block, group * size + i, (i % 2 ? -0.5 : 0.5) / (double)half_size,
                    workspace);
    }
    for (int64_t row = 0; row < block->count; row++) {
        double count = workspace->booster_counts[row];
        if (count == 0)
            continue;
        bool gets_init_totals = forest->predictor && is_new_row(job->query, block->first_row + row);
        int64_t offset = (row * forest->group_count + workspace->group_counts[row]++) * width;
        for (int64_t k = 0, cell = row * width; k < width; k++, cell++) {
            double round_sum = workspace->group_sums[cell];
            double sum = round_sum + workspace->group_init_sums[cell];
            workspace->totals[cell] += (gets_init_totals ? round_sum : sum) / count;
            if (job->needs_errors) {
                workspace->means[offset + k] = sum / count;
                workspace->contrasts[offset + k] = workspace->group_contrasts[cell];
            }
        }
    }
}

/* A new row is predicted by every booster, so it gets their initial models from the tables of their
 * sums, whether or not its errors need each booster's. */
static void add_init_totals(const boosted_job *job, const rt_query_block *block,
                            const boosted_workspace *workspace)
{
    const rtree_forest *forest = job->query->forest;
    int64_t width = forest->leaf_width;
    double *sums = workspace->booster_sums;
    memset(sums, 0, (size_t)(block->count * width) * sizeof *sums);
    rt_init_tables_add_totals(&forest->predictor->init_model, block->init_bins, block->count, sums);
    for (int64_t row = 0; row < block->count; row++)
        for (int64_t k = 0; k < width && is_new_row(job->query, block->first_row + row); k++)
            workspace->totals[row * width + k] +=
                sums[row * width + k] / (double)forest->sampling.group_size;
}

/* Adds `weight` times the squared change of the estimates along `direction` to `variances`. This is
 * the delta method at workspace->links. */
static void add_squared_change(const boosted_job *job, const boosted_workspace *workspace,
                               const double *direction, double weight, double *variances)
{
    const rt_objective_type *type = job->score->type->objective;
    int64_t width = job->query->forest->leaf_width;
    if (!type->apply_inverse_link) {
        for (int64_t k = 0; k < width; k++)
            variances[k] += weight * direction[k] * direction[k];
        return;
    }
    for (int side = 0; side < 2; side++) {
        for (int64_t k = 0; k < width; k++)
            workspace->shifted_links[k] =
                workspace->links[k] + (side ? LINK_STEP : -LINK_STEP) * direction[k];
        type->apply_inverse_link(job->score, workspace->shifted_links, width,
                                 workspace->images[side]);
    }
    for (int64_t k = 0; k < job->score->output_count; k++) {
        double change = (workspace->images[1][k] - workspace->images[0][k]) / (2 * LINK_STEP);
        variances[k] += weight * change * change;
    }
}

/* Fills workspace->variances with the variance between the group means, the mean square of the
 * contrasts, and the floor. */
static void compute_variances(const boosted_job *job, const boosted_workspace *workspace,
                              int64_t row)
{
    const rtree_forest *forest = job->query->forest;
    int64_t width = forest->leaf_width, group_count = workspace->group_counts[row];
    for (int i = 0; i < 3; i++)
        memset(workspace->variances[i], 0, (size_t)job->score->output_count * sizeof(double));
    double *means = workspace->means + row * forest->group_count * width;
    const double *contrasts = workspace->contrasts + row * forest->group_count * width;
    for (int64_t offset = 0; offset < group_count * width; offset += width) {
        for (int64_t k = 0; k < width; k++)
            means[offset + k] -= workspace->totals[row * width + k] / (double)group_count;
        add_squared_change(job, workspace, means + offset, 1 / (double)(group_count - 1),
                           workspace->variances[0]);
        add_squared_change(job, workspace, contrasts + offset, 1 / (double)group_count,
                           workspace->variances[1]);
    }
    double *direction = means;
    memset(direction, 0, (size_t)width * sizeof *direction);
    for (int64_t k = 0; k < width; k++) {
        direction[k] = forest->boosting.min_std_errors[k];
        add_squared_change(job, workspace, direction, 1, workspace->variances[2]);
        direction[k] = 0;
    }
}

/* Sets workspace->variances[0] to the Monte Carlo errors of a composite model, and variances[1] to
 * its standard errors. The floors apply to the link values, whose covariance the score converts. */
static void compute_composite_errors(const boosted_job *job, const boosted_workspace *workspace,
                                     int64_t block_row, bool is_new)
{
    constexpr int width = RT_COMPOSITE_LINK_COUNT;
    const rtree_forest *forest = job->query->forest;
    int64_t group_count = workspace->group_counts[block_row];
    const double *means = workspace->means + block_row * forest->group_count * width;
    const double *contrasts = workspace->contrasts + block_row * forest->group_count * width;
    const double *totals = workspace->totals + block_row * width;
    double count = (double)group_count;
    rt_link_covariance monte_carlo, total;
    for (int m = 0; m < width; m++)
        for (int n = 0; n < width; n++) {
            double between = 0, within = 0;
            for (int64_t i = 0; i < group_count * width; i += width) {
                between += (means[i + m] - totals[m] / count) * (means[i + n] - totals[n] / count);
                within += contrasts[i + m] * contrasts[i + n];
            }
            between /= count - 1;
            double sampling = is_new ? within / count : OUT_OF_BAG_VARIANCE_FACTOR * between;
            double min_error = forest->boosting.min_std_errors[m];
            monte_carlo.values[m][n] = between / count;
            total.values[m][n] =
                between / count + (m == n ? fmax(sampling, min_error * min_error) : sampling);
        }
    const rt_composite_type *type = job->score->type->objective->composite;
    if (job->results.monte_carlo_errors)
        type->compute_errors(job->score, workspace->links, &monte_carlo, true,
                             workspace->variances[0]);
    if (job->results.std_errors)
        type->compute_errors(job->score, workspace->links, &total, false, workspace->variances[1]);
}

static void write_errors(const boosted_job *job, const boosted_workspace *workspace,
                         int64_t block_row, int64_t row)
{
    const rt_sampling *sampling = &job->query->forest->sampling;
    const rt_prediction_buffers *results = &job->results;
    int64_t output_count = job->score->output_count,
            group_count = workspace->group_counts[block_row];
    bool has_groups = group_count > 1, has_units = sampling->unit_count >= RT_MIN_UNITS_FOR_ERRORS;
    bool is_composite = has_groups && job->score->type->objective->composite;
    double factor =
        job->score->type->objective == &rt_effect_objective ? EFFECT_VARIANCE_FACTOR : 1;
    if (is_composite)
        compute_composite_errors(job, workspace, block_row, is_new_row(job->query, row));
    else if (has_groups)
        compute_variances(job, workspace, block_row);
    for (int64_t k = 0; is_composite && k < output_count; k++) {
        if (results->monte_carlo_errors)
            results->monte_carlo_errors[row * output_count + k] = workspace->variances[0][k];
        if (results->std_errors)
            results->std_errors[row * output_count + k] =
                has_units ? workspace->variances[1][k] : NAN;
    }
    for (int64_t k = 0; !is_composite && k < output_count; k++) {
        double variance = has_groups ? workspace->variances[0][k] : NAN;
        double monte_carlo = variance / (double)group_count;
        if (has_groups)
            variance =
                fmax(factor * (is_new_row(job->query, row) ? workspace->variances[1][k]
                                                           : OUT_OF_BAG_VARIANCE_FACTOR * variance),
                     workspace->variances[2][k]);
        if (results->monte_carlo_errors)
            results->monte_carlo_errors[row * output_count + k] = sqrt(monte_carlo);
        if (results->std_errors)
            results->std_errors[row * output_count + k] =
                has_units ? sqrt(variance + monte_carlo) : NAN;
    }
    if (results->reasons[row] == RTREE_REASON_NONE && !has_groups)
        results->reasons[row] = RTREE_REASON_TOO_FEW_TREES;
    else if (results->reasons[row] == RTREE_REASON_NONE && results->std_errors && !has_units)
        results->reasons[row] = RTREE_REASON_TOO_FEW_ROWS;
}

static void write_results(const boosted_job *job, const boosted_workspace *workspace,
                          int64_t block_row, int64_t row)
{
    const rtree_forest *forest = job->query->forest;
    const rt_objective_type *type = job->score->type->objective;
    int64_t width = forest->leaf_width, group_count = workspace->group_counts[block_row];
    double *estimates = job->results.estimates + row * job->score->output_count;
    job->results.reasons[row] = group_count > 0 ? RTREE_REASON_NONE : RTREE_REASON_NEVER_OUT_OF_BAG;
    for (int64_t k = 0; group_count > 0 && k < width; k++)
        workspace->links[k] = rt_forest_clamp_estimate(
            forest, k,
            forest->base_score[k] + workspace->totals[block_row * width + k] / (double)group_count);
    if (group_count > 0 && type->apply_inverse_link)
        type->apply_inverse_link(job->score, workspace->links, width, estimates);
    else
        for (int64_t k = 0; k < job->score->output_count; k++)
            estimates[k] = group_count > 0 ? workspace->links[k] : NAN;
    if (job->needs_errors)
        write_errors(job, workspace, block_row, row);
}

[[nodiscard]] static rtree_status predict_block(void *context, int worker, rt_query_block *block)
{
    const boosted_job *job = context;
    const rtree_forest *forest = job->query->forest;
    const boosted_workspace *workspace = &job->workspaces[worker];
    memset(workspace->totals, 0, (size_t)(block->count * forest->leaf_width) * sizeof(double));
    memset(workspace->group_counts, 0, (size_t)block->count * sizeof(int32_t));
    for (int64_t group = 0; group < forest->group_count; group++)
        add_group(job, block, group, workspace);
    if (forest->predictor)
        add_init_totals(job, block, workspace);
    for (int64_t row = 0; row < block->count; row++)
        write_results(job, workspace, row, block->first_row + row);
    return RTREE_OK;
}

rtree_status rt_predict_boosted(rt_query *query, const rt_score *score,
                                rt_prediction_buffers results, rt_arena *arena, rtree_error *err)
{
    const rtree_forest *forest = query->forest;
    boosted_job job = {query, score, results, results.std_errors || results.monte_carlo_errors,
                       nullptr};
    int64_t width = forest->leaf_width, output_count = score->output_count;
    int64_t stored_width = job.needs_errors ? forest->group_count * width : 0;
    RT_TRY(rt_query_plan(query, false, 8 * (5 * width + 2 * stored_width + 1), arena, err));
    int64_t row_count = query->block_rows;
    job.workspaces = RT_NEW(arena, boosted_workspace, query->worker_count);
    for (int i = 0; i < query->worker_count && !arena->failed; i++)
        job.workspaces[i] = (boosted_workspace){
            .booster_sums = RT_NEW(arena, double, row_count *width),
            .group_sums = RT_NEW(arena, double, row_count *width),
            .group_init_sums = RT_NEW(arena, double, row_count *width),
            .group_contrasts = RT_NEW(arena, double, row_count *width),
            .totals = RT_NEW(arena, double, row_count *width),
            .booster_counts = RT_NEW(arena, int32_t, row_count),
            .group_counts = RT_NEW(arena, int32_t, row_count),
            .means = RT_NEW(arena, double, row_count *stored_width),
            .contrasts = RT_NEW(arena, double, row_count *stored_width),
            .links = RT_NEW(arena, double, width),
            .shifted_links = RT_NEW(arena, double, width),
            .images = {RT_NEW(arena, double, output_count), RT_NEW(arena, double, output_count)},
            .variances = {RT_NEW(arena, double, output_count), RT_NEW(arena, double, output_count),
                          RT_NEW(arena, double, output_count)},
        };
    return arena->failed ? rt_set_out_of_memory(err)
                         : rt_query_run(query, predict_block, &job, err);
}
