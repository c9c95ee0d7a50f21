#include "data/bins.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "data/sparse_bins.h"
#include "math/random.h"

/* A larger sample is thinned to about this many rows to select the edges. */
static constexpr int64_t MAX_EDGE_SAMPLE_SIZE = 1 << 17;
/* The edges that are reserved for jumps of the response. */
static constexpr int32_t MAX_JUMP_EDGES = 24;
/* The squared t statistic of a jump. Noise reaches it with a probability of about 1e-4. */
static constexpr double MIN_JUMP_STATISTIC = 25;
/* The share of the edges that is spaced by value instead of rank, for long tails and gaps. */
static constexpr double VALUE_SPACED_SHARE = 0.1;

/* One thread's buffers. Position i is the i-th smallest value of the current feature. */
typedef struct binning_workspace {
    rt_sort_item *items, *sort_buffer;
    double *values;
    double *scores;      /* by position */
    double *prefix_sums; /* of the response and of its square, interleaved */
    bool *is_edge;       /* between position i - 1 and position i */
    int64_t value_count;
} binning_workspace;

typedef struct binning_job {
    const rtree_data *data;
    const rt_sample *sample;
    const float *response;
    const rt_collective *collective;
    const int32_t *edge_rows;
    int64_t edge_row_count;
    rt_bins *bins;
    binning_workspace *workspaces;
    rt_arena *arenas; /* by worker */
    /* By feature, the part of one array that determines its bins: see count_summary_values. */
    double **summaries;
} binning_job;

/* Sorts the present values of the edge rows, and returns the number of distinct values. */
static int64_t sort_values(const binning_job *job, int64_t feature, binning_workspace *workspace)
{
    int64_t count = 0, distinct_count = 0;
    for (int64_t i = 0; i < job->edge_row_count; i++) {
        double value = rt_matrix_get(&job->data->x, job->edge_rows[i], feature);
        workspace->items[count] = (rt_sort_item){rt_get_sort_key(value), job->edge_rows[i]};
        count += !isnan(value);
    }
    rt_sort_items(workspace->items, workspace->sort_buffer, count);
    for (int64_t i = 0; i < count; i++) {
        workspace->values[i] = rt_matrix_get(&job->data->x, workspace->items[i].index, feature);
        workspace->is_edge[i] = i > 0 && workspace->values[i] > workspace->values[i - 1];
        distinct_count += i == 0 || workspace->is_edge[i];
    }
    workspace->value_count = count;
    return distinct_count;
}

/* Sets scores[i] to the squared t statistic between the `window` responses on each side of every
 * position i at which the value changes, and to 0 elsewhere. */
static void compute_jump_statistics(const float *response, int64_t window,
                                    binning_workspace *workspace)
{
    int64_t count = workspace->value_count;
    double *sums = workspace->prefix_sums;
    sums[0] = sums[1] = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = response[workspace->items[i].index];
        sums[2 * i + 2] = sums[2 * i] + value;
        sums[2 * i + 3] = sums[2 * i + 1] + value * value;
    }
    for (int64_t i = 0; i < count; i++) {
        workspace->scores[i] = 0;
        if (!workspace->is_edge[i])
            continue;
        int64_t begin = rt_max(i - window, 0), end = rt_min(i + window, count);
        double left_size = (double)(i - begin), size = (double)(end - begin);
        double total = sums[2 * end] - sums[2 * begin];
        double excess = sums[2 * i] - sums[2 * begin] - total * left_size / size;
        double explained = excess * excess * size / (left_size * (size - left_size));
        double squares = sums[2 * end + 1] - sums[2 * begin + 1];
        double residual = fmax(squares - total * total / size - explained, 1e-6 * squares);
        workspace->scores[i] = residual > 0 ? explained * (size - 2) / residual : 0;
    }
}

/* Finds the positions of the largest jumps of the response, and returns their count. */
static int32_t find_jumps(const float *response, binning_workspace *workspace,
                          int64_t positions[static MAX_JUMP_EDGES])
{
    int64_t count = workspace->value_count, window = rt_max(count / 64, 16);
    double *scores = workspace->scores;
    compute_jump_statistics(response, window, workspace);
    int32_t jump_count = 0;
    while (jump_count < MAX_JUMP_EDGES) {
        int64_t best = 0;
        double best_score = MIN_JUMP_STATISTIC;
        for (int64_t i = 1; i < count; i++)
            if (scores[i] > best_score)
                best_score = scores[best = i];
        if (best == 0)
            break;
        positions[jump_count++] = best;
        for (int64_t i = rt_max(best - window, 0); i < rt_min(best + window, count); i++)
            scores[i] = 0;
    }
    return jump_count;
}

/* Clears all but at most edge_count elements of is_edge. The remaining edges are evenly spaced in a
 * measure that is mostly rank. It is denser in the tails, and counts a frequent value as two bins,
 * so that one such value does not use up the edges. */
static void thin_edges(binning_workspace *workspace, int32_t edge_count)
{
    int64_t count = workspace->value_count;
    const double *values = workspace->values;
    double *measure = workspace->scores, total = 0, max_mass = 2 * (double)count / edge_count;
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && !workspace->is_edge[end])
            end++;
        double rank = (double)(begin + end) / (double)(2 * count);
        double mass = fmin((double)(end - begin), max_mass) * (1 + 0.25 / sqrt(rank * (1 - rank)));
        measure[begin] = total + mass / 2;
        total += mass;
    }
    double half_range = values[count - 1] / 2 - values[0] / 2;
    int64_t previous_cell = 0;
    for (int64_t i = 1; i < count; i++) {
        if (!workspace->is_edge[i])
            continue;
        double value_share = half_range > 0 ? (values[i] / 2 - values[0] / 2) / half_range : 0;
        double share =
            (1 - VALUE_SPACED_SHARE) * measure[i] / total + VALUE_SPACED_SHARE * value_share;
        int64_t cell = rt_min((int64_t)(share * (edge_count + 1)), edge_count);
        workspace->is_edge[i] = cell > previous_cell;
        previous_cell = cell;
    }
}

/* A numeric feature's summary is its upper edges, its bin medians and its bin count. That of a
 * categorical feature is the negated number of active rows of each code. Summaries add over the
 * blocks of a distributed fit, in which one block selects a numeric feature's edges. */
static int64_t count_summary_values(const binning_job *job, int64_t index)
{
    int32_t level_count = job->data->schema.features[index].level_count;
    if (rt_is_sparse_feature(&job->bins->features[index]))
        return 0;
    return level_count > 0 ? level_count + 1 : 2 * RT_MAX_BIN_COUNT + 1;
}

static void select_edges(const binning_job *job, int64_t index, binning_workspace *workspace)
{
    double *edges = job->summaries[index], *medians = edges + RT_MAX_BIN_COUNT;
    if (sort_values(job, index, workspace) >= RT_MAX_BIN_COUNT) {
        int64_t jumps[MAX_JUMP_EDGES];
        int32_t jump_count = find_jumps(job->response, workspace, jumps);
        thin_edges(workspace, RT_MAX_BIN_COUNT - 2 - jump_count);
        for (int32_t i = 0; i < jump_count; i++)
            workspace->is_edge[jumps[i]] = true;
    }
    const double *values = workspace->values;
    int64_t count = workspace->value_count;
    int32_t bin = 1;
    edges[RT_MISSING_BIN] = -INFINITY;
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && !workspace->is_edge[end])
            end++;
        medians[bin] = values[(begin + end) / 2];
        if (end < count)
            edges[bin++] = rt_compute_bin_edge(values[end - 1], values[end]);
    }
    medians[RT_MAX_BIN_COUNT] = bin + 1;
    for (; bin < RT_MAX_BIN_COUNT; bin++)
        edges[bin] = INFINITY;
}

/* A branchless binary search. NaN fails every comparison, and ends in RT_MISSING_BIN. */
static void assign_numeric_bins(const binning_job *job, int64_t index)
{
    const rt_binned_feature *feature = &job->bins->features[index];
    const double *edges = feature->upper_edges;
    const rtree_matrix x = job->data->x;
    uint8_t *row_bins = feature->row_bins;
    for (int64_t row = 0; row < x.rows; row++) {
        double value = rt_matrix_get(&x, row, index);
        int64_t bin = 0;
#pragma GCC unroll 8
        for (int64_t step = RT_MAX_BIN_COUNT / 2; step > 0; step /= 2)
            bin += step * (value > edges[bin + step - 1]);
        row_bins[row] = (uint8_t)bin;
    }
}

static void count_levels(const binning_job *job, int64_t index)
{
    int32_t *row_codes = job->bins->features[index].row_codes;
    for (int64_t row = 0; row < job->bins->row_count; row++) {
        double level = rt_matrix_get(&job->data->x, row, index);
        row_codes[row] = isnan(level) ? 0 : (int32_t)level + 1;
        job->summaries[index][row_codes[row]] -= rt_get_weight(job->sample->weight, row) > 0;
    }
}

/* Gives a bin to each of the most frequent levels that has more than one active row. */
static void assign_level_bins(const binning_job *job, int64_t index, rt_arena *scratch)
{
    rt_binned_feature *feature = &job->bins->features[index];
    int32_t code_count = feature->level_count + 1;
    const double *negated_sizes = job->summaries[index];
    uint8_t *code_bins = RT_NEW_ZERO(scratch, uint8_t, code_count);
    if (scratch->failed)
        return;
    const int32_t *order = rt_argsort(negated_sizes + 1, 1, feature->level_count, scratch);
    for (int32_t i = 0; order && i < rt_min(feature->level_count, RT_MAX_BIN_COUNT - 2); i++)
        code_bins[order[i] + 1] = negated_sizes[order[i] + 1] < -1;
    feature->bin_count = RT_RARE_LEVEL_BIN + 1;
    for (int32_t code = 1; code < code_count; code++) {
        if (code_bins[code])
            feature->bin_levels[feature->bin_count] = code - 1;
        code_bins[code] = (uint8_t)(code_bins[code] ? feature->bin_count++ : RT_RARE_LEVEL_BIN);
    }
    for (int64_t row = 0; row < job->bins->row_count; row++)
        feature->row_bins[row] = code_bins[feature->row_codes[row]];
}

static void count_bin_sizes(const rt_sample *sample, rt_binned_feature *feature)
{
    for (int64_t i = 0; i < sample->active_row_count; i++)
        feature->bin_sizes[feature->row_bins[sample->unit_rows[i]]]++;
}

/* Adds the bin sizes of all blocks, and sets the fields that depend on them. */
static rtree_status total_bin_sizes(const binning_job *job, rt_arena *scratch, rtree_error *err)
{
    rt_binned_feature *features = job->bins->features;
    int64_t count = job->collective ? job->bins->feature_count * RT_MAX_BIN_COUNT : 0;
    double *sizes = RT_NEW(scratch, double, count);
    if (scratch->failed)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < count; i++) {
        const int32_t *bin_sizes = features[i / RT_MAX_BIN_COUNT].bin_sizes;
        sizes[i] = bin_sizes[i % RT_MAX_BIN_COUNT];
    }
    RT_TRY(rt_collective_sum(job->collective, sizes, count, err));
    for (int64_t i = 0; i < count; i++)
        features[i / RT_MAX_BIN_COUNT].bin_sizes[i % RT_MAX_BIN_COUNT] =
            (int32_t)fmin(sizes[i], INT32_MAX);
    for (int64_t j = 0; j < job->bins->feature_count; j++) {
        int32_t used_count = 0;
        for (int32_t bin = 0; bin < features[j].bin_count; bin++)
            used_count += features[j].bin_sizes[bin] > 0;
        features[j].has_missing = features[j].bin_sizes[RT_MISSING_BIN] > 0;
        features[j].is_constant = used_count == 1;
    }
    return RTREE_OK;
}

/* Scanning a histogram should cost less than filling it, so few rows get few coarse bins. */
static int32_t get_max_coarse_bin_count(int64_t row_count)
{
    int32_t bin_count = 16;
    for (int64_t min_row_count = 1000; row_count >= min_row_count && bin_count < RT_MAX_BIN_COUNT;
         min_row_count *= 4)
        bin_count *= 2;
    return bin_count;
}

static void create_coarse_variants(const binning_job *job, rt_binned_feature *feature,
                                   rt_arena *arena)
{
    int32_t max_count = get_max_coarse_bin_count(job->sample->active_row_count);
    feature->variant_count = 1;
    feature->variants[0] = (rt_coarse_bins){feature->bin_count, 1, 0, feature->row_bins};
    if (feature->level_count > 0 || feature->bin_count <= max_count)
        return;
    int32_t stride = (feature->bin_count - 2 + max_count - 3) / (max_count - 2);
    feature->variant_count = (int32_t)rt_min(stride, RT_MAX_COARSE_VARIANTS);
    for (int32_t variant = 0; variant < feature->variant_count; variant++) {
        int32_t offset = variant * stride / feature->variant_count;
        uint8_t *row_bins = RT_NEW(arena, uint8_t, job->bins->row_count);
        uint8_t coarse_bins[RT_MAX_BIN_COUNT] = {};
        for (int32_t bin = 1; bin < feature->bin_count; bin++)
            coarse_bins[bin] = (uint8_t)(1 + (bin - 1 + offset) / stride);
        for (int64_t row = 0; row_bins && row < job->bins->row_count; row++)
            row_bins[row] = coarse_bins[feature->row_bins[row]];
        feature->variants[variant] =
            (rt_coarse_bins){coarse_bins[feature->bin_count - 1] + 1, stride, offset, row_bins};
    }
}

static rtree_status summarize_feature(void *context, int worker, int64_t index)
{
    const binning_job *job = context;
    rt_arena *arena = &job->arenas[worker];
    rt_binned_feature *feature = &job->bins->features[index];
    if (rt_is_sparse_feature(feature))
        return RTREE_OK;
    feature->level_count = job->data->schema.features[index].level_count;
    feature->row_bins = RT_NEW_ZERO(arena, uint8_t, job->bins->row_count + RT_BIN_PADDING);
    feature->bin_sizes = RT_NEW_ZERO(arena, int32_t, RT_MAX_BIN_COUNT);
    if (feature->level_count > 0) {
        feature->bin_levels = RT_NEW(arena, int32_t, RT_MAX_BIN_COUNT);
        feature->row_codes = RT_NEW(arena, int32_t, job->bins->row_count);
    }
    if (arena->failed)
        return RTREE_OUT_OF_MEMORY;
    if (feature->level_count > 0)
        count_levels(job, index);
    else if (rt_collective_owns_task(job->collective, index))
        select_edges(job, index, &job->workspaces[worker]);
    return RTREE_OK;
}

static rtree_status bin_feature(void *context, int worker, int64_t index)
{
    const binning_job *job = context;
    rt_arena *arena = &job->arenas[worker], scratch = {};
    rt_binned_feature *feature = &job->bins->features[index];
    if (rt_is_sparse_feature(feature))
        return RTREE_OK;
    if (feature->level_count > 0) {
        assign_level_bins(job, index, &scratch);
    } else {
        feature->upper_edges = job->summaries[index];
        feature->bin_medians = feature->upper_edges + RT_MAX_BIN_COUNT;
        feature->bin_count = (int32_t)feature->bin_medians[RT_MAX_BIN_COUNT];
        assign_numeric_bins(job, index);
    }
    count_bin_sizes(job->sample, feature);
    create_coarse_variants(job, feature, arena);
    bool has_failed = arena->failed || scratch.failed;
    rt_arena_free(&scratch);
    return has_failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

/* Takes one row at a pseudo-random offset from each run of `stride` active rows. */
static void select_edge_rows(binning_job *job, rt_arena *arena)
{
    int64_t stride =
        (job->sample->active_row_count + MAX_EDGE_SAMPLE_SIZE - 1) / MAX_EDGE_SAMPLE_SIZE;
    job->edge_row_count = job->sample->active_row_count / stride;
    int32_t *rows = RT_NEW(arena, int32_t, job->edge_row_count);
    rt_random random = rt_random_create_stream(0, "bin edges", 0);
    for (int64_t i = 0; rows && i < job->edge_row_count; i++)
        rows[i] = job->sample->unit_rows[i * stride + rt_random_below(&random, (int32_t)stride)];
    job->edge_rows = rows;
}

static rtree_status run_binning(binning_job *job, rt_execution execution, int worker_count,
                                rt_arena *scratch, rtree_error *err)
{
    int64_t feature_count = job->bins->feature_count, value_count = 0;
    for (int64_t j = 0; j < feature_count; j++)
        value_count += count_summary_values(job, j);
    double *values = RT_NEW_ZERO(&job->arenas[0], double, value_count);
    job->summaries = RT_NEW(scratch, double *, feature_count);
    if (!values || !job->summaries)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0, offset = 0; j < feature_count; j++) {
        job->summaries[j] = values + offset;
        offset += count_summary_values(job, j);
    }
    RT_TRY(rt_parallel_for(execution, "sorting", worker_count, feature_count, summarize_feature,
                           job, err));
    RT_TRY(rt_collective_sum(job->collective, values, value_count, err));
    RT_TRY(
        rt_parallel_for(execution, "sorting", worker_count, feature_count, bin_feature, job, err));
    return total_bin_sizes(job, scratch, err);
}

rtree_status rt_bins_create(const rtree_data *data, const rt_sample *sample, const float *response,
                            const rt_collective *collective, rt_execution execution,
                            rt_arena *arena, rt_bins *bins, rtree_error *err)
{
    int64_t feature_count = data->x.cols;
    if (collective)
        RT_TRY(rt_check_dense_copy(&data->x, data->x.rows, "a block of a distributed fit", err));
    *bins = (rt_bins){.row_count = data->x.rows,
                      .feature_count = feature_count,
                      .features = RT_NEW_ZERO(arena, rt_binned_feature, feature_count)};
    if (!bins->features)
        return rt_set_out_of_memory(err);
    /* The blocks of a distributed fit must agree on the bins, which they store densely. */
    if (!collective)
        rt_bin_sparse_features(data, sample, arena, bins);
    int worker_count = rt_choose_worker_count(execution, feature_count,
                                              40.0 * (double)data->x.rows * (double)feature_count);
    rt_arena scratch = {};
    binning_job job = {.data = data,
                       .sample = sample,
                       .response = response,
                       .collective = collective,
                       .bins = bins};
    job.workspaces = RT_NEW(&scratch, binning_workspace, worker_count);
    job.arenas = RT_NEW_ZERO(&scratch, rt_arena, worker_count);
    select_edge_rows(&job, &scratch);
    int64_t capacity = job.edge_row_count + 1;
    for (int i = 0; i < worker_count && !scratch.failed; i++)
        job.workspaces[i] = (binning_workspace){
            .items = RT_NEW(&scratch, rt_sort_item, capacity),
            .sort_buffer = RT_NEW(&scratch, rt_sort_item, capacity),
            .values = RT_NEW(&scratch, double, capacity),
            .scores = RT_NEW(&scratch, double, capacity),
            .prefix_sums = RT_NEW(&scratch, double, 2 * capacity),
            .is_edge = RT_NEW(&scratch, bool, capacity),
        };
    rtree_status status = scratch.failed || arena->failed
                              ? rt_set_out_of_memory(err)
                              : run_binning(&job, execution, worker_count, &scratch, err);
    for (int i = 0; job.arenas && i < worker_count; i++)
        rt_arena_adopt(arena, &job.arenas[i]);
    rt_arena_free(&scratch);
    return status;
}
