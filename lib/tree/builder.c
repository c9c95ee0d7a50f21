/* The loop that splits nodes until none can be split. The splitters find a node's best split as
 * soon as the node is created; split/splitter.h gives the sequence of calls. */
#include "tree/builder.h"

#include "base/parallel.h"
#include "options/options.h"
#include "simd/simd.h"
#include "tree/dispatch.h"
#include "tree/gradients.h"
#include "tree/plan.h"

/* Rows to partition between progress reports. */
static constexpr int64_t PROGRESS_INTERVAL = 1 << 18;

struct rt_tree_builder {
    rt_split_context context;
    rt_splitter *splitters[RT_SPLITTER_COUNT]; /* nullptr unless the plan enables it */
    rt_feature_sampler sampler;
    rt_gradient_workspace gradient_workspace;
    int32_t *sides; /* of the rows of the node being split */

    int64_t min_split_size; /* a smaller node is a leaf, whatever its gradients */
    bool has_node_streams;
    rt_branch_filter *filter; /* or nullptr */

    /* The current tree. */
    uint64_t seed;
    rt_random random;
    int32_t *row_indices;       /* by position */
    rt_node_search searches[2]; /* the two newest nodes */
    /* The nodes that have a split to apply. They form a stack, which keeps their rows in cache, or
     * with max_leaves a max-heap by adjusted gain. */
    rt_open_node *open_nodes;
    int32_t open_count, leaf_count;
    rt_tree_structure structure;
    rt_split_record *records;
};

/* Returns the score's weights, or nullptr if each is 0 or 1. Such weights then give exactly the
 * trees of the rows that have weight 1. */
static const double *get_nonuniform_weights(const rt_score *score)
{
    for (int64_t row = 0; score->weight && row < score->row_count; row++)
        if (score->weight[row] != 0 && score->weight[row] != 1)
            return score->weight;
    return nullptr;
}

/* Sets all of `context` except its plan and row indices. */
static void init_context(rt_split_context *context, const rt_ranks *ranks, const rt_score *score,
                         const rt_tree_params *params, int64_t row_capacity, rt_arena *arena)
{
    bool is_regular = params->regular_leaf > 0;
    *context = (rt_split_context){.ranks = ranks,
                                  .score = score,
                                  .params = *params,
                                  .kernels = RT_SIMD_DISPATCH(rt_tree_kernels),
                                  .row_capacity = row_capacity,
                                  .stride = row_capacity + RT_PADDING,
                                  .gradient_count = (int)score->gradient_count,
                                  .arm_count = is_regular ? 1 : score->arm_count,
                                  .weights = get_nonuniform_weights(score)};
    context->params.double_precision |= is_regular || params->exact_criterion;
    context->has_hessians = context->weights || score->has_hessian || is_regular;
    context->channel_count =
        context->gradient_count + context->has_hessians + (context->arm_count + 1) / 2;
    for (int64_t feature = 0; feature < ranks->feature_count; feature++)
        if (ranks->feature_ranks[feature].level_count > 0)
            context->max_level_codes =
                (int32_t)rt_max(context->max_level_codes, ranks->feature_ranks[feature].code_count);
    context->scratch = RT_NEW_ZERO(arena, int32_t, context->stride);
    context->by_position = rt_gradient_table_create(context, true, arena);
}

static void allocate_tree_buffers(rt_tree_builder *builder, rt_arena *arena)
{
    const rt_split_context *context = &builder->context;
    int64_t min_leaf = context->params.regular_leaf > 0 ? 1 : rt_max(1, context->params.min_leaf);
    int64_t max_leaf_count = context->row_capacity / min_leaf + 1;
    builder->row_indices = RT_NEW_ZERO(arena, int32_t, context->stride);
    builder->sides = RT_NEW_ZERO(arena, int32_t, context->stride);
    builder->open_nodes = RT_NEW(arena, rt_open_node, max_leaf_count / 2 + 2);
    builder->structure.splits = RT_NEW(arena, rt_split, max_leaf_count);
    builder->records = RT_NEW(arena, rt_split_record, max_leaf_count);
    if (context->max_level_codes > 0) {
        /* A split lists at most one level for each row of its smaller child, and a row is in the
         * smaller child at most log2(row_capacity) times. */
        int64_t log_capacity = 64 - __builtin_clzll((uint64_t)context->stride);
        int64_t max_levels = context->row_capacity * rt_min(log_capacity, context->max_level_codes);
        builder->structure.levels = RT_NEW(arena, int32_t, rt_min(INT32_MAX, max_levels));
    }
    for (int side = 0; side < 2; side++)
        for (int id = 0; id <= RT_SPLITTER_COUNT; id++)
            builder->searches[side].features[id] =
                RT_NEW_ZERO(arena, int32_t, context->ranks->feature_count + RT_PADDING);
}

rt_tree_builder *rt_tree_builder_create(const rt_ranks *ranks, const rt_score *score,
                                        const rt_tree_params *params, int64_t row_capacity,
                                        rt_arena *arena)
{
    rt_tree_builder *builder = RT_NEW_ZERO(arena, rt_tree_builder, 1);
    if (!builder)
        return nullptr;
    rt_split_context *context = &builder->context;
    init_context(context, ranks, score, params, row_capacity, arena);
    allocate_tree_buffers(builder, arena);
    if (params->regular_leaf == 0)
        builder->min_split_size =
            rt_max(params->min_split, 2 * params->min_leaf * rt_max(1, context->arm_count));
    context->by_position.row_indices = builder->row_indices;
    builder->gradient_workspace = rt_gradient_workspace_create(context, arena);
    rt_feature_sampler_init(&builder->sampler, params, ranks->feature_count, arena);
    rt_split_plan_init(context, &builder->sampler, arena);
    for (int id = 0; id < RT_SPLITTER_COUNT && !arena->failed; id++)
        if (context->plan.is_enabled[id])
            builder->splitters[id] = rt_splitter_create((rt_splitter_id)id, context, arena);
    return arena->failed ? nullptr : builder;
}

void rt_tree_builder_set_limits(rt_tree_builder *builder, int64_t max_depth,
                                const double *feature_probabilities)
{
    builder->context.params.max_depth = max_depth;
    rt_feature_sampler_set_probabilities(&builder->sampler, feature_probabilities,
                                         builder->context.ranks->feature_count);
    rt_split_plan_update(&builder->context, &builder->sampler);
}

void rt_tree_builder_isolate_branches(rt_tree_builder *builder, rt_branch_filter *filter)
{
    builder->has_node_streams = true;
    builder->filter = filter;
}

static void make_leaf(rt_tree_builder *builder, const rt_open_node *node)
{
    *node->parent_link = ~builder->leaf_count++;
}

static void push_open_node(rt_tree_builder *builder, const rt_open_node *node)
{
    rt_open_node *nodes = builder->open_nodes;
    int32_t index = builder->open_count++;
    while (builder->context.params.max_leaves > 0 && index > 0 &&
           nodes[(index - 1) / 2].best.adjusted_gain < node->best.adjusted_gain) {
        nodes[index] = nodes[(index - 1) / 2];
        index = (index - 1) / 2;
    }
    nodes[index] = *node;
}

static rt_open_node pop_open_node(rt_tree_builder *builder)
{
    rt_open_node *nodes = builder->open_nodes;
    int32_t last = --builder->open_count, index = 0;
    if (builder->context.params.max_leaves == 0)
        return nodes[last];
    rt_open_node top = nodes[0];
    for (int32_t child = 1; child < last; index = child, child = 2 * index + 1) {
        child += child + 1 < last &&
                 nodes[child + 1].best.adjusted_gain > nodes[child].best.adjusted_gain;
        if (nodes[child].best.adjusted_gain <= nodes[last].best.adjusted_gain)
            break;
        nodes[index] = nodes[child];
    }
    nodes[index] = nodes[last];
    return top;
}

/* Makes `features` the candidates of `search`, grouped by splitter, and draws its tie-break seed.
 */
static void set_candidates(rt_tree_builder *builder, rt_node_search *search,
                           const int32_t *features, int32_t feature_count)
{
    const rt_split_plan *plan = &builder->context.plan;
    rt_node_size_class size_class = rt_get_size_class(plan, search->row_count);
    rt_splitter_id sole_id = plan->sole_splitter_id[size_class];
    search->tie_break_seed = rt_random_bits(&builder->random);
    memset(search->feature_counts, 0, sizeof search->feature_counts);
    if (sole_id != RT_SPLITTER_NONE) {
        memcpy(search->features[sole_id], features, (size_t)feature_count * sizeof *features);
        search->feature_counts[sole_id] = feature_count;
        return;
    }
    for (int32_t i = 0; i < feature_count; i++) {
        rt_splitter_id id = plan->splitter_ids[size_class][features[i]];
        search->features[id][search->feature_counts[id]++] = features[i];
    }
}

/* Creates the node of positions [begin, end). If may_split, computes its gradients and draws its
 * candidates. */
static void begin_search(rt_tree_builder *builder, rt_node_search *search, int32_t begin,
                         int32_t end, int32_t depth, int32_t *parent_link, bool may_split)
{
    int64_t max_depth = builder->context.params.max_depth;
    search->node =
        (rt_open_node){.begin = begin, .end = end, .depth = depth, .parent_link = parent_link};
    search->row_count = end - begin;
    search->is_splittable =
        may_split && end - begin >= builder->min_split_size &&
        (max_depth == 0 || depth < max_depth) &&
        rt_compute_node_gradients(&builder->context, &builder->gradient_workspace, search);
    if (!search->is_splittable) {
        memset(search->feature_counts, 0, sizeof search->feature_counts);
        return;
    }
    if (builder->has_node_streams) {
        builder->random.state =
            rt_mix_bits(rt_hash(builder->seed, (uint64_t)begin << 32 | (uint64_t)end));
        rt_feature_sampler_begin_tree(&builder->sampler);
    }
    int32_t feature_count = 0;
    const int32_t *features =
        rt_feature_sampler_draw(&builder->sampler, &builder->random, &feature_count);
    set_candidates(builder, search, features, feature_count);
}

static void run_splitters(rt_tree_builder *builder, rt_node_search *search)
{
    UNROLLED for (int id = 0; id < RT_SPLITTER_COUNT; id++)
    {
        rt_splitter *splitter = builder->splitters[id];
        if (search->feature_counts[id] > 0 && splitter->search)
            splitter->search(splitter, search);
    }
}

/* Completes the search, and makes its node an open node or a leaf. */
static void finish_search(rt_tree_builder *builder, rt_node_search *search)
{
    if (search->is_splittable) {
        run_splitters(builder, search);
        if (search->node.best.adjusted_gain == 0 && builder->context.params.regular_leaf > 0) {
            /* The node is too large for a leaf, but ties left its candidates no admissible split.
             */
            if (builder->has_node_streams)
                builder->random.state = search->tie_break_seed;
            set_candidates(builder, search, builder->sampler.eligible,
                           builder->sampler.eligible_count);
            run_splitters(builder, search);
        }
    }
    if (search->node.best.adjusted_gain > 0)
        push_open_node(builder, &search->node);
    else
        make_leaf(builder, &search->node);
}

/* Replaces the low_row and high_row that a numeric `split` stores in `levels` by its threshold. */
static void compute_threshold(rt_split *split, const rt_feature_view *features)
{
    if (split->categorical)
        return;
    double low = rt_feature_view_get(features, split->levels.first, split->feature);
    double high = rt_feature_view_get(features, split->levels.count, split->feature);
    split->threshold = isnan(low) ? INFINITY : rt_compute_threshold(low, high);
}

/* Appends node->best to the tree, partitions the node's rows, and searches its children. */
static void split_node(rt_tree_builder *builder, const rt_open_node *node)
{
    const rt_split_context *context = &builder->context;
    const rt_split_candidate *best = &node->best;
    int32_t index = *node->parent_link = builder->structure.split_count++;
    int32_t row_count = node->end - node->begin;
    rt_split *split = &builder->structure.splits[index];
    /* Until compute_threshold, a numeric split stores low_row and high_row in `levels`. */
    *split = (rt_split){.levels = {best->low_row, best->high_row},
                        .feature = best->feature,
                        .missing_right = best->missing_right};
    rt_node_size_class size_class = rt_get_size_class(&context->plan, row_count);
    rt_splitter *owner = builder->splitters[context->plan.splitter_ids[size_class][best->feature]];
    bool has_missing_side =
        owner->assign_sides(owner, node, &builder->structure, split, builder->sides);
    int32_t left_count = context->kernels->partition_items(
        builder->row_indices + node->begin, builder->sides, row_count, context->scratch);
    if (!has_missing_side)
        split->missing_right = row_count - left_count > left_count;
    int32_t middle = node->begin + left_count;
    builder->records[index] = (rt_split_record){
        node->begin,          middle, node->end, node->depth, best->gain, best->adjusted_gain,
        node->candidate_count};

    bool may_split[2] = {true, true};
    if (builder->filter) {
        rt_split rule = *split;
        compute_threshold(&rule, &context->ranks->features);
        rt_branch_filter_apply_split(builder->filter, &builder->structure, &rule, node->begin,
                                     middle, may_split);
    }
    rt_node_search *children = builder->searches;
    begin_search(builder, &children[0], node->begin, middle, node->depth + 1, &split->child[0],
                 may_split[0]);
    begin_search(builder, &children[1], middle, node->end, node->depth + 1, &split->child[1],
                 may_split[1]);
    UNROLLED for (int id = 0; id < RT_SPLITTER_COUNT; id++)
    {
        rt_splitter *splitter = builder->splitters[id];
        if (splitter && splitter->partition_node)
            splitter->partition_node(splitter, builder->sides, children);
    }
    finish_search(builder, &children[1]);
    finish_search(builder, &children[0]);
}

static void search_root(rt_tree_builder *builder, int32_t row_count, int32_t *root_link)
{
    rt_node_search *root = builder->searches;
    begin_search(builder, root, 0, row_count, 0, root_link, true);
    for (int id = 0; id < RT_SPLITTER_COUNT; id++) {
        rt_splitter *splitter = builder->splitters[id];
        if (splitter && splitter->begin_tree)
            splitter->begin_tree(splitter, root);
    }
    finish_search(builder, root);
}

static bool has_score_failed(const rt_tree_builder *builder)
{
    return builder->searches[0].gradients.callback_failed ||
           builder->searches[1].gradients.callback_failed;
}

rtree_status rt_build_tree(rt_tree_builder *builder, const int32_t *row_indices, int64_t row_count,
                           const uint8_t *is_estimation_row, rt_random random,
                           const rtree_options *options, rt_built_tree *tree)
{
    int64_t max_leaves = builder->context.params.max_leaves;
    int64_t max_split_count = max_leaves > 0 ? max_leaves - 1 : INT32_MAX, rows_since_report = 0;
    int32_t root_link = 0;
    builder->context.root_row_indices = row_indices;
    builder->context.is_estimation_row = is_estimation_row;
    builder->random = random;
    builder->seed = random.state;
    builder->open_count = builder->leaf_count = 0;
    builder->structure.split_count = builder->structure.level_count = 0;
    builder->searches[0].gradients.callback_failed =
        builder->searches[1].gradients.callback_failed = false;
    memcpy(builder->row_indices, row_indices, (size_t)row_count * sizeof *row_indices);
    rt_feature_sampler_begin_tree(&builder->sampler);
    search_root(builder, (int32_t)row_count, &root_link);
    while (builder->open_count > 0 && !has_score_failed(builder)) {
        rt_open_node node = pop_open_node(builder);
        if (builder->structure.split_count == max_split_count) {
            make_leaf(builder, &node);
            continue;
        }
        split_node(builder, &node);
        rows_since_report += node.end - node.begin;
        if (options && rows_since_report > PROGRESS_INTERVAL) {
            rows_since_report = 0;
            int64_t finished_count = max_leaves > 0 ? 0 : node.begin;
            RT_TRY(rt_report_progress(rt_get_execution(options), "growing", finished_count,
                                      row_count, nullptr));
        }
    }
    if (has_score_failed(builder))
        return RTREE_CALLBACK_FAILED;
    /* One pass over the whole tree overlaps the cache misses on the feature values. */
    for (int32_t i = 0; i < builder->structure.split_count; i++)
        compute_threshold(&builder->structure.splits[i], &builder->context.ranks->features);
    *tree = (rt_built_tree){builder->structure, builder->records, builder->row_indices};
    return RTREE_OK;
}

void rt_built_tree_get_leaves(const rt_built_tree *tree, int64_t row_count, int32_t *leaves)
{
    if (tree->structure.split_count == 0)
        memset(leaves, 0, (size_t)row_count * sizeof *leaves);
    for (int32_t index = 0; index < tree->structure.split_count; index++) {
        const rt_split_record *record = &tree->records[index];
        const int32_t bounds[] = {record->begin, record->middle, record->end};
        for (int side = 0; side < 2; side++) {
            int32_t child = tree->structure.splits[index].child[side];
            for (int32_t i = bounds[side]; child < 0 && i < bounds[side + 1]; i++)
                leaves[i] = ~child;
        }
    }
}
