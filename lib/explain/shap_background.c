#include "explain/shap_background.h"

#include "base/parallel.h"
#include "simd/simd.h"

/* The rows that are packed at once, between two progress reports. */
static constexpr int64_t CHUNK_ROWS = 16 * (int64_t)RT_MASK_ROWS;
/* Rows in one leaf wait for each other's addition, so those of several trees are interleaved. */
static constexpr int TREE_UNROLL = 4;

/* Each worker has a range of the trees, so each cover adds its rows in order. */
typedef struct background_job {
    const rt_predictor *predictor;
    rt_shap_background *background;
    int worker_count;
    rt_tree_evaluator *evaluators;
    /* The current chunk. */
    int64_t row_count, feature_count;
    double *x, *weights;
    int32_t *bins; /* of one feature */
} background_job;

RT_INLINE void add_covers(const background_job *job, const rt_tree_evaluator *evaluator,
                          const double *weights, int64_t first_tree, int tree_count)
{
    uint8_t leaves[TREE_UNROLL][RT_MASK_ROWS];
    double *covers[TREE_UNROLL];
    for (int t = 0; t < tree_count; t++) {
        rt_tree_evaluator_find_leaves(evaluator, first_tree + t, leaves[t]);
        covers[t] = rt_get_tree_covers(job->background, evaluator->compiled, first_tree + t);
    }
    for (int64_t row = 0; row < evaluator->row_count; row++) {
        double weight = weights[row];
        UNROLLED for (int t = 0; t < tree_count; t++) covers[t][leaves[t][row]] += weight;
    }
}

[[nodiscard]] static rtree_status cover_tree_range(void *context, int worker, int64_t range)
{
    const background_job *job = context;
    rt_tree_evaluator *evaluator = &job->evaluators[worker];
    int64_t tree_count = job->predictor->rounds.tree_count;
    for (int64_t first = 0; first < job->row_count; first += RT_MASK_ROWS) {
        rt_feature_view block = rt_feature_view_wrap_packed(
            job->x + first * job->feature_count, rt_min(RT_MASK_ROWS, job->row_count - first),
            job->feature_count, true);
        rt_tree_evaluator_begin_block(evaluator, &block);
        int64_t tree = range * tree_count / job->worker_count;
        int64_t end_tree = (range + 1) * tree_count / job->worker_count;
        for (; tree + TREE_UNROLL <= end_tree; tree += TREE_UNROLL)
            add_covers(job, evaluator, job->weights + first, tree, TREE_UNROLL);
        for (; tree < end_tree; tree++)
            add_covers(job, evaluator, job->weights + first, tree, 1);
    }
    return RTREE_OK;
}

/* Adds the chunk's weighted values of the initial model to init_means. */
static void add_init_sums(const background_job *job)
{
    const rt_init_tables *tables = &job->predictor->init_model;
    rt_feature_view chunk =
        rt_feature_view_wrap_packed(job->x, job->row_count, job->feature_count, true);
    for (int64_t i = 0, width = tables->width; i < tables->feature_count; i++) {
        rt_feature_totals function = tables->features[i];
        rt_find_entry_bins(&tables->dictionary.features[function.feature], &chunk, function.feature,
                           job->bins);
        for (int64_t k = 0; k < width; k++) {
            double sum = 0;
            for (int64_t row = 0; row < job->row_count; row++)
                sum += job->weights[row] * function.totals[job->bins[row] * width + k];
            job->background->init_means[i * width + k] += sum;
        }
    }
}

/* Packs the rows from `first`, with their weights divided by total_weight. */
static void pack_chunk(const rt_summary *summary, int64_t first, double total_weight,
                       background_job *job)
{
    job->row_count = rt_min(CHUNK_ROWS, summary->rows.row_count - first);
    for (int64_t i = 0; i < job->row_count; i++) {
        job->weights[i] = rt_row_set_get_weight(&summary->rows, first + i) / total_weight;
        for (int64_t j = 0; j < job->feature_count; j++)
            job->x[i * job->feature_count + j] =
                rt_matrix_get(&summary->data->x, summary->rows.row_indices[first + i], j);
    }
}

rtree_status rt_compute_shap_background(rt_summary *summary, rt_shap_background *background)
{
    const rt_predictor *predictor = summary->forest->predictor;
    const rt_compiled_trees *rounds = &predictor->rounds;
    rt_arena *arena = &summary->arena;
    rt_execution execution = rt_get_execution(&summary->options);
    int64_t row_count = summary->rows.row_count, capacity = rt_min(CHUNK_ROWS, row_count);
    RT_TRY(
        rt_check_dense_copy(&summary->data->x, capacity, "the background of SHAP", summary->err));
    int worker_count = rt_choose_worker_count(execution, rounds->tree_count,
                                              (double)capacity * (double)rounds->tree_count);
    *background = (rt_shap_background){
        RT_NEW_ZERO(arena, double, rounds->split_count + rounds->tree_count),
        RT_NEW_ZERO(arena, double, predictor->init_model.feature_count * rounds->width)};
    background_job job = {.predictor = predictor,
                          .background = background,
                          .worker_count = worker_count,
                          .evaluators = RT_NEW(arena, rt_tree_evaluator, worker_count),
                          .feature_count = summary->data->x.cols,
                          .x = RT_NEW(arena, double, capacity * summary->data->x.cols),
                          .weights = RT_NEW(arena, double, capacity),
                          .bins = RT_NEW(arena, int32_t, capacity)};
    for (int i = 0; i < worker_count && !arena->failed; i++)
        job.evaluators[i] = rt_tree_evaluator_create(rounds, rt_min(RT_MASK_ROWS, capacity), arena);
    if (arena->failed)
        return rt_set_out_of_memory(summary->err);
    double total_weight = 0;
    for (int64_t i = 0; i < row_count; i++)
        total_weight += rt_row_set_get_weight(&summary->rows, i);
    for (int64_t first = 0; first < row_count; first += CHUNK_ROWS) {
        pack_chunk(summary, first, total_weight, &job);
        add_init_sums(&job);
        RT_TRY(rt_parallel_for((rt_execution){}, "explaining", worker_count, worker_count,
                               cover_tree_range, &job, summary->err));
        RT_TRY(rt_report_progress(execution, "explaining", 0, rt_max(1, rounds->tree_count),
                                  summary->err));
    }
    return RTREE_OK;
}
