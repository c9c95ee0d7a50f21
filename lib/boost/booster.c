#include "boost/booster.h"

#include <string.h>

#include "boost/interactions.h"
#include "simd/simd.h"

/* Bounds the size of a tree's histograms. */
static constexpr int32_t MAX_TREE_FEATURES = 1024;
/* With fewer sampling units in a subsample, its rows are divided instead of its units. */
static constexpr int64_t MIN_UNITS_TO_DIVIDE = 8;

typedef struct node_sums {
    double gradient, hessian, square;
} node_sums;

/* The sums of each leaf of a tree, and of the two children of each split, for each output. */
typedef struct tree_sums {
    node_sums *leaves, *children;
} tree_sums;

struct rt_boost_workspace {
    const rt_boost_problem *problem;
    rt_init_model init_model;
    rt_histogram_builder *builder;
    uint64_t *unit_set;
    int32_t *offered_features;
    int32_t *rows; /* the splitting rows, and then the other rows of the subsample */
    int64_t split_row_count, row_count;
    double used_row_count;                       /* the total weight of the rows in `sums` */
    float *gradients, *hessians;                 /* by element of `rows`, and output */
    float *channel_gradients, *channel_hessians; /* with more outputs than channels */
    tree_sums sums;
    double *means, *values; /* by leaf and output */
    double *contrasts;      /* by split and output: the left value less the right value */
    float *steps;           /* `values` as floats */
};

rt_booster rt_booster_create(const rt_boost_problem *problem, rt_arena *arena)
{
    int64_t output_count = problem->objective->output_count;
    return (rt_booster){.raw = RT_NEW(arena, float, problem->sample->row_count *output_count),
                        .intercepts = RT_NEW(arena, double, output_count)};
}

rt_boost_workspace *rt_boost_workspace_create(const rt_boost_problem *problem, rt_arena *arena)
{
    rt_boost_workspace *workspace = RT_NEW(arena, rt_boost_workspace, 1);
    if (!workspace)
        return nullptr;
    int64_t output_count = problem->objective->output_count;
    int32_t channel_count = (int32_t)rt_min(output_count, RT_MAX_CHANNEL_COUNT);
    int32_t max_leaves = rt_get_max_leaf_count(problem);
    int64_t leaf_cell_count = max_leaves * output_count,
            active_count = problem->sample->active_row_count;
    int64_t channel_cell_count = output_count > channel_count ? channel_count * active_count : 0;
    *workspace = (rt_boost_workspace){
        .problem = problem,
        .init_model = rt_init_model_create(problem, active_count, arena),
        .builder = rt_histogram_builder_create(
            &problem->bins, active_count, channel_count, max_leaves,
            (int32_t)rt_min(problem->bins.feature_count, MAX_TREE_FEATURES), arena),
        .unit_set = RT_NEW(arena, uint64_t, rt_bitset_word_count(problem->sample->unit_count)),
        .offered_features = RT_NEW(arena, int32_t, problem->bins.feature_count),
        .rows = RT_NEW(arena, int32_t, active_count + 1),
        .gradients = RT_NEW(arena, float, active_count *output_count),
        .hessians = RT_NEW(arena, float, active_count *output_count),
        .channel_gradients = RT_NEW(arena, float, channel_cell_count),
        .channel_hessians = RT_NEW(arena, float, channel_cell_count),
        .sums = {RT_NEW(arena, node_sums, leaf_cell_count),
                 RT_NEW(arena, node_sums, 2 * leaf_cell_count)},
        .means = RT_NEW(arena, double, leaf_cell_count),
        .values = RT_NEW(arena, double, leaf_cell_count),
        .contrasts = RT_NEW(arena, double, leaf_cell_count),
        .steps = RT_NEW(arena, float, leaf_cell_count),
    };
    return arena->failed ? nullptr : workspace;
}

void rt_booster_initialize(rt_boost_workspace *workspace, rt_booster *booster, bool has_init_model,
                           rt_arena *arena, rt_forest_tree *trees)
{
    const rt_boost_problem *problem = workspace->problem;
    rt_init_model *model = &workspace->init_model;
    int64_t row_count = rt_list_rows(problem->sample, booster->subsample, nullptr, workspace->rows);
    rt_init_model_fit(model, workspace->rows, row_count, has_init_model, booster->raw);
    rt_booster_set_init_model(booster, model, arena, trees + problem->interaction_count);
    if (has_init_model)
        rt_fit_interactions(
            problem, workspace->rows, row_count,
            rt_random_create_stream(problem->params.seed, "interactions", booster->number),
            booster->raw, arena, trees);
}

void rt_booster_set_init_model(rt_booster *booster, rt_init_model *model, rt_arena *arena,
                               rt_forest_tree *trees)
{
    const rt_boost_problem *problem = model->problem;
    rt_init_model_export(model,
                         rt_random_create_stream(problem->params.seed, "start", booster->number),
                         arena, trees);
    rt_init_model_predict(model, booster->raw);
    memcpy(booster->intercepts, model->intercepts,
           (size_t)problem->objective->output_count * sizeof(double));
}

/* ---- Building the tree ----------------------------------------------------------------------- */

/* Lists the subsample's rows, with a random split_fraction of it first. */
static void divide_rows(rt_boost_workspace *workspace, const rt_booster *booster,
                        double split_fraction, rt_random *random)
{
    const rt_sample *sample = workspace->problem->sample;
    int32_t *rows = workspace->rows;
    if (booster->unit_count < MIN_UNITS_TO_DIVIDE) {
        workspace->row_count = rt_list_rows(sample, booster->subsample, nullptr, rows);
        workspace->split_row_count = (int64_t)ceil(split_fraction * (double)workspace->row_count);
        for (int64_t i = 0; i < workspace->split_row_count; i++) {
            int64_t other = i + rt_random_below(random, (int32_t)(workspace->row_count - i));
            int32_t row = rows[other];
            rows[other] = rows[i];
            rows[i] = row;
        }
        return;
    }
    uint64_t *set = workspace->unit_set;
    rt_sample_units(booster->subsample, sample->unit_count, booster->unit_count,
                    rt_max(1, (int64_t)(split_fraction * (double)booster->unit_count)), random,
                    set);
    int64_t count = workspace->split_row_count = rt_list_rows(sample, set, nullptr, rows);
    for (int64_t word = 0; word < rt_bitset_word_count(sample->unit_count); word++)
        set[word] ^= booster->subsample[word];
    workspace->row_count = count + rt_list_rows(sample, set, nullptr, rows + count);
}

/* Probabilities that the caller set apply to each node, so a tree is offered more features than a
 * node considers. Selected probabilities apply to the whole tree, which costs less. */
static double get_tree_probability(const rt_boost_problem *problem, const rt_round_params *params,
                                   int64_t feature)
{
    double probability = rt_get_feature_probability(problem, params, feature);
    return problem->params.feature_probabilities ? fmin(4 * probability, 1) : probability;
}

/* Offers each feature to the tree with its probability, and at least one. */
static void offer_features(rt_boost_workspace *workspace, const rt_round_params *params,
                           rt_random *random)
{
    const rt_boost_problem *problem = workspace->problem;
    int32_t feature_count = (int32_t)problem->bins.feature_count, offered_count = 0;
    double total = 0;
    for (int32_t j = 0; j < feature_count; j++)
        total += get_tree_probability(problem, params, j);
    if (!(total > 0))
        return;
    /* The expected count is at least 1, so few draws are rejected. */
    double scale = fmin(fmax(total, 1), 0.75 * MAX_TREE_FEATURES) / total;
    while (offered_count < (total > 2 ? 2 : 1) || offered_count > MAX_TREE_FEATURES) {
        offered_count = 0;
        for (int32_t j = 0; j < feature_count; j++)
            if (rt_random_uniform(random) < scale * get_tree_probability(problem, params, j))
                workspace->offered_features[offered_count++] = j;
    }
    for (int32_t i = 0; i < offered_count; i++) {
        int32_t j = workspace->offered_features[i];
        rt_histogram_builder_add_feature(workspace->builder, j,
                                         params->feature_penalty * (1 - params->relevances[j]),
                                         rt_get_feature_probability(problem, params, j) /
                                             get_tree_probability(problem, params, j),
                                         random);
    }
}

/* With more outputs than channels, each channel is the sum of the gradients with random signs,
 * which preserves the gain in expectation. */
static rt_tree_gradients get_split_gradients(rt_boost_workspace *workspace, rt_random *random)
{
    int64_t output_count = workspace->problem->objective->output_count;
    int64_t row_count = workspace->split_row_count;
    if (output_count <= RT_MAX_CHANNEL_COUNT)
        return (rt_tree_gradients){workspace->rows, row_count, workspace->gradients,
                                   workspace->hessians};
    float *gradients = workspace->channel_gradients, *hessians = workspace->channel_hessians;
    memset(gradients, 0, (size_t)(row_count * RT_MAX_CHANNEL_COUNT) * sizeof *gradients);
    memset(hessians, 0, (size_t)(row_count * RT_MAX_CHANNEL_COUNT) * sizeof *hessians);
    for (int64_t k = 0; k < output_count; k++) {
        float signs[RT_MAX_CHANNEL_COUNT];
        for (int32_t channel = 0; channel < RT_MAX_CHANNEL_COUNT; channel++)
            signs[channel] = rt_random_bits(random) & 1 ? 1 : -1;
        for (int64_t i = 0; i < row_count; i++)
            for (int32_t channel = 0; channel < RT_MAX_CHANNEL_COUNT; channel++) {
                gradients[i * RT_MAX_CHANNEL_COUNT + channel] +=
                    signs[channel] * workspace->gradients[i * output_count + k];
                hessians[i * RT_MAX_CHANNEL_COUNT + channel] +=
                    workspace->hessians[i * output_count + k];
            }
    }
    return (rt_tree_gradients){workspace->rows, row_count, gradients, hessians};
}

/* ---- Leaf values ----------------------------------------------------------------------------- */

RT_INLINE void add_output_rows(const rt_boost_workspace *workspace, rt_bin_tree tree, int64_t begin,
                               int64_t end, int64_t output_count, bool needs_squares)
{
    const int32_t *rows = workspace->rows;
    const float *gradients = workspace->gradients, *hessians = workspace->hessians;
    for (int64_t i = begin; i < end; i++) {
        node_sums *sums = &workspace->sums.leaves[tree.row_leaves[rows[i]] * output_count];
        for (int64_t k = 0; k < output_count; k++) {
            double gradient = gradients[i * output_count + k];
            sums[k].gradient += gradient;
            sums[k].hessian += hessians[i * output_count + k];
            if (needs_squares)
                sums[k].square += gradient * gradient;
        }
    }
}

/* Adds the elements [begin, end) of workspace->rows to the sums of their leaves. */
static void add_rows_to_leaves(const rt_boost_workspace *workspace, rt_bin_tree tree, int64_t begin,
                               int64_t end, bool needs_squares)
{
    int64_t output_count = workspace->problem->objective->output_count;
    if (output_count > 1)
        add_output_rows(workspace, tree, begin, end, output_count, needs_squares);
    else if (needs_squares)
        add_output_rows(workspace, tree, begin, end, 1, true);
    else
        add_output_rows(workspace, tree, begin, end, 1, false);
}

/* Fills workspace->sums.leaves, with the first split_row_count rows weighted by split_weight. The
 * squares are summed only if split_weight < 1. */
static void sum_leaves(rt_boost_workspace *workspace, rt_bin_tree tree, double split_weight)
{
    int64_t output_count = workspace->problem->objective->output_count;
    int64_t cell_count = (tree.split_count + 1) * output_count;
    node_sums *leaves = workspace->sums.leaves;
    memset(leaves, 0, (size_t)cell_count * sizeof *leaves);
    if (split_weight > 0)
        add_rows_to_leaves(workspace, tree, 0, workspace->split_row_count, split_weight < 1);
    for (int64_t i = 0; i < cell_count; i++)
        leaves[i] = (node_sums){split_weight * leaves[i].gradient, split_weight * leaves[i].hessian,
                                split_weight * split_weight * leaves[i].square};
    add_rows_to_leaves(workspace, tree, workspace->split_row_count, workspace->row_count,
                       split_weight < 1);
    workspace->used_row_count =
        (double)workspace->row_count - (1 - split_weight) * (double)workspace->split_row_count;
}

/* Fills workspace->sums.children. Afterwards the sums of leaf 0 are those of the root. */
static void sum_children(rt_boost_workspace *workspace, rt_bin_tree tree)
{
    int64_t output_count = workspace->problem->objective->output_count;
    node_sums *leaves = workspace->sums.leaves;
    for (int64_t s = tree.split_count - 1; s >= 0; s--)
        for (int64_t k = 0; k < output_count; k++) {
            node_sums *left = &leaves[tree.splits[s].leaf * output_count + k];
            node_sums right = leaves[(s + 1) * output_count + k];
            workspace->sums.children[2 * (s * output_count + k)] = *left;
            workspace->sums.children[2 * (s * output_count + k) + 1] = right;
            left->gradient += right.gradient;
            left->hessian += right.hessian;
            left->square += right.square;
        }
}

/* Returns a weight from 0 to 1 that grows with the t statistic between two children. A clear jump
 * is then taken in one round, and not in many that would each fit some noise as well. */
static double compute_split_confidence(const rt_boost_problem *problem,
                                       const node_sums children[static 2], double root_dispersion,
                                       double row_hessian)
{
    constexpr double prior_row_count = 10;
    constexpr double half_confidence_statistic = 10; /* a squared t statistic */
    node_sums left = children[0], right = children[1];
    if (!(left.hessian > 0 && right.hessian > 0))
        return 0;
    double hessian = left.hessian + right.hessian, prior_hessian = prior_row_count * row_hessian;
    double gap = left.gradient / left.hessian - right.gradient / right.hessian;
    double gain = gap * gap * left.hessian * right.hessian / hessian;
    double dispersion =
        (left.square + right.square + prior_hessian * root_dispersion) / (hessian + prior_hessian);
    /* At worst, the rows of a cluster are copies of one. */
    double noise = half_confidence_statistic * dispersion * (double)rt_count_problem_rows(problem) /
                   (double)rt_count_problem_units(problem);
    double ratio = noise / gain;
    return gain > 0 ? 1 / (1 + (ratio * ratio) * (ratio * ratio)) : 0;
}

/* Each child's Newton step is shrunk towards its parent's, which an empty child thus inherits. Its
 * value moves from the parent's by the learning rate times that difference. The values are then
 * centered on the root's: the long tail of a skewed outcome is shrunk most, which would otherwise
 * bias the mean. */
static void compute_leaf_values(rt_boost_workspace *workspace, rt_bin_tree tree,
                                const rt_round_params *params, int64_t output)
{
    const rt_objective *objective = workspace->problem->objective;
    int64_t stride = objective->output_count;
    double *means = workspace->means + output, *values = workspace->values + output;
    node_sums root = workspace->sums.leaves[output];
    double row_hessian = root.hessian > 0 ? root.hessian / workspace->used_row_count : 1;
    /* Where few rows hold most of the Hessian sum, the penalties count those rows. */
    row_hessian /= fmin(fmax(4 * workspace->problem->effective_row_share, 1e-3), 1);
    double dispersion = root.hessian > 0 ? root.square / root.hessian : 0;
    double l2_penalty = params->l2_penalty * row_hessian;
    means[0] = -root.gradient / (root.hessian + l2_penalty);
    values[0] = params->learning_rate * means[0];
    double mean_shift = 0;
    for (int64_t s = 0; s < tree.split_count; s++) {
        const node_sums *children = &workspace->sums.children[2 * (s * stride + output)];
        int64_t cells[2] = {tree.splits[s].leaf * stride, (s + 1) * stride};
        double confidence = params->split_weight < 1
                                ? (1 - params->split_weight) *
                                      compute_split_confidence(workspace->problem, children,
                                                               dispersion, row_hessian)
                                : 0;
        double rate = params->learning_rate + confidence * (1 - params->learning_rate);
        double penalty = (1 - confidence) * l2_penalty + 1e-6 * row_hessian;
        double parent_mean = means[cells[0]], parent_value = values[cells[0]];
        for (int side = 0; side < 2; side++) {
            double change = -(children[side].gradient + children[side].hessian * parent_mean) /
                            (children[side].hessian + penalty);
            means[cells[side]] = parent_mean + change;
            values[cells[side]] = parent_value + rate * change;
            mean_shift +=
                root.hessian > 0 ? children[side].hessian / root.hessian * rate * change : 0;
        }
        workspace->contrasts[s * stride + output] = values[cells[0]] - values[cells[1]];
    }
    for (int64_t cell = 0; cell <= tree.split_count * stride; cell += stride) {
        values[cell] -= mean_shift;
        if (objective->max_step > 0)
            values[cell] = fmax(fmin(values[cell], objective->max_step), -objective->max_step);
        workspace->steps[cell + output] = (float)values[cell];
    }
}

static void compute_row_gradients(rt_boost_workspace *workspace, const rt_booster *booster)
{
    rt_compute_weighted_gradients(
        workspace->problem,
        (rt_objective_batch){workspace->rows, workspace->row_count, booster->raw},
        workspace->gradients, workspace->hessians);
}

static void sum_out_of_bag_leaves(rt_boost_workspace *workspace, const rt_booster *booster,
                                  rt_bin_tree tree)
{
    const rt_boost_problem *problem = workspace->problem;
    int64_t unit_count = problem->sample->unit_count;
    for (int64_t word = 0; word < rt_bitset_word_count(unit_count); word++)
        workspace->unit_set[word] = ~booster->subsample[word];
    workspace->unit_set[rt_bitset_word_count(unit_count) - 1] &= UINT64_MAX >> (-unit_count & 63);
    workspace->split_row_count = 0;
    workspace->row_count =
        rt_list_rows(problem->sample, workspace->unit_set, nullptr, workspace->rows);
    compute_row_gradients(workspace, booster);
    sum_leaves(workspace, tree, 1);
}

/* A split's contrast comes from the subsample and is evaluated on the other rows, whose leaf sums
 * the workspace holds, so a feature that only noise favored gains nothing on average. */
static void add_feature_gains(rt_boost_workspace *workspace, rt_booster *booster, rt_bin_tree tree)
{
    int64_t output_count = workspace->problem->objective->output_count;
    sum_children(workspace, tree);
    for (int64_t cell = 0; cell < tree.split_count * output_count; cell++) {
        node_sums left = workspace->sums.children[2 * cell],
                  right = workspace->sums.children[2 * cell + 1];
        double hessian = left.hessian + right.hessian;
        if (hessian > 0)
            booster->feature_gains[tree.splits[cell / output_count].feature] +=
                2 * workspace->contrasts[cell] *
                (right.gradient * left.hessian - left.gradient * right.hessian) / hessian;
    }
}

static void update_raw_values(const rt_boost_workspace *workspace, rt_bin_tree tree,
                              float *restrict raw)
{
    int64_t output_count = workspace->problem->objective->output_count;
    int64_t row_count = workspace->problem->bins.row_count;
    const float *steps = workspace->steps;
    if (output_count == 1)
        for (int64_t row = 0; row < row_count; row++)
            raw[row] += steps[tree.row_leaves[row]];
    else
        for (int64_t row = 0; row < row_count; row++)
            for (int64_t k = 0; k < output_count; k++)
                raw[row * output_count + k] += steps[tree.row_leaves[row] * output_count + k];
}

/* Converts the tree to link units, with `intercepts` added unless it is nullptr. */
static rt_forest_tree export_tree(const rt_boost_workspace *workspace, rt_bin_tree tree,
                                  const double *intercepts, rt_arena *arena)
{
    const rt_objective *objective = workspace->problem->objective;
    int64_t output_count = objective->output_count;
    int32_t new_leaves[RT_MAX_BIN_TREE_LEAVES];
    rt_forest_tree exported = {
        .structure = rt_convert_bin_tree(&workspace->problem->bins, tree, arena, new_leaves),
        .values = RT_NEW(arena, double, (tree.split_count + 1) * output_count),
    };
    for (int64_t leaf = 0; leaf <= tree.split_count && !arena->failed; leaf++)
        for (int64_t k = 0; k < output_count; k++)
            exported.values[new_leaves[leaf] * output_count + k] =
                objective->scales[k] *
                (workspace->steps[leaf * output_count + k] + (intercepts ? intercepts[k] : 0));
    return exported;
}

static rt_random create_round_stream(const rt_boost_workspace *workspace, const rt_booster *booster,
                                     int64_t round)
{
    return rt_random_create_stream(workspace->problem->params.seed, "stage",
                                   booster->number << 20 | round);
}

static rt_bin_tree build_tree(rt_boost_workspace *workspace, const rt_booster *booster,
                              const rt_round_params *params, rt_random *random)
{
    compute_row_gradients(workspace, booster);
    offer_features(workspace, params, random);
    return rt_build_histogram_tree(workspace->builder, &params->tree,
                                   get_split_gradients(workspace, random), random);
}

/* Computes the leaf values from workspace->sums.leaves. */
static void compute_tree_values(rt_boost_workspace *workspace, rt_bin_tree tree,
                                const rt_round_params *params)
{
    sum_children(workspace, tree);
    for (int64_t k = 0; k < workspace->problem->objective->output_count; k++)
        compute_leaf_values(workspace, tree, params, k);
}

rt_forest_tree rt_booster_add_tree(rt_boost_workspace *workspace, rt_booster *booster,
                                   int64_t round, const rt_round_params *params, rt_arena *arena)
{
    rt_random random = create_round_stream(workspace, booster, round);
    divide_rows(workspace, booster, params->split_fraction, &random);
    rt_bin_tree tree = build_tree(workspace, booster, params, &random);
    sum_leaves(workspace, tree, params->split_weight);
    compute_tree_values(workspace, tree, params);
    if (booster->feature_gains) {
        sum_out_of_bag_leaves(workspace, booster, tree);
        add_feature_gains(workspace, booster, tree);
    }
    update_raw_values(workspace, tree, booster->raw);
    return export_tree(workspace, tree, round == 0 ? booster->intercepts : nullptr, arena);
}

/* ---- A round over several blocks ------------------------------------------------------------- */

/* Lists this block's rows of the subsample. The owner supplies as many splitting rows as the whole
 * subsample would, or else most of its own. With few blocks, it must leave some out, or its trees
 * would all split on the same rows. */
static void divide_block_rows(rt_boost_workspace *workspace, const rt_block_tree *tree,
                              rt_random *random)
{
    const rt_boost_problem *problem = workspace->problem;
    double ratio = (double)rt_count_problem_units(problem) / (double)problem->sample->unit_count;
    if (tree->is_owner) {
        double fraction = tree->params.split_fraction;
        divide_rows(workspace, tree->booster,
                    fmin(fraction * ratio, fmax(fraction, 1 - 0.4 / ratio)), random);
        return;
    }
    workspace->split_row_count = 0;
    workspace->row_count =
        rt_list_rows(problem->sample, tree->booster->subsample, nullptr, workspace->rows);
}

void rt_booster_select_splits(rt_boost_workspace *workspace, rt_block_tree *tree)
{
    rt_random random = create_round_stream(workspace, tree->booster, tree->round);
    divide_block_rows(workspace, tree, &random);
    workspace->row_count = workspace->split_row_count;
    rt_bin_tree built = build_tree(workspace, tree->booster, &tree->params, &random);
    memcpy(tree->splits, built.splits, (size_t)built.split_count * sizeof *tree->splits);
    tree->split_count = built.split_count;
}

static int64_t count_leaf_sums(const rt_boost_problem *problem, const rt_block_tree *tree)
{
    static_assert(sizeof(node_sums) == 3 * sizeof(double));
    return 3 * problem->objective->output_count * (tree->split_count + 1);
}

/* The sums are used_row_count, the leaf sums and, for the feature gains, those out of bag. */
int64_t rt_count_tree_sums(const rt_boost_problem *problem, const rt_block_tree *tree)
{
    return 1 + count_leaf_sums(problem, tree) * (tree->booster->feature_gains ? 2 : 1);
}

void rt_booster_sum_leaves(rt_boost_workspace *workspace, const rt_block_tree *tree, double *sums)
{
    int64_t count = count_leaf_sums(workspace->problem, tree);
    rt_random random = create_round_stream(workspace, tree->booster, tree->round);
    rt_bin_tree applied = rt_apply_bin_splits(workspace->builder, tree->splits, tree->split_count);
    divide_block_rows(workspace, tree, &random);
    compute_row_gradients(workspace, tree->booster);
    sum_leaves(workspace, applied, tree->params.split_weight);
    sums[0] = workspace->used_row_count;
    memcpy(sums + 1, workspace->sums.leaves, (size_t)count * sizeof *sums);
    if (!tree->booster->feature_gains)
        return;
    sum_out_of_bag_leaves(workspace, tree->booster, applied);
    memcpy(sums + 1 + count, workspace->sums.leaves, (size_t)count * sizeof *sums);
}

rt_forest_tree rt_booster_apply_sums(rt_boost_workspace *workspace, const rt_block_tree *tree,
                                     const double *sums, rt_arena *arena)
{
    int64_t count = count_leaf_sums(workspace->problem, tree);
    rt_booster *booster = tree->booster;
    rt_bin_tree applied = rt_apply_bin_splits(workspace->builder, tree->splits, tree->split_count);
    workspace->used_row_count = sums[0];
    memcpy(workspace->sums.leaves, sums + 1, (size_t)count * sizeof *sums);
    compute_tree_values(workspace, applied, &tree->params);
    if (booster->feature_gains) {
        memcpy(workspace->sums.leaves, sums + 1 + count, (size_t)count * sizeof *sums);
        add_feature_gains(workspace, booster, applied);
    }
    update_raw_values(workspace, applied, booster->raw);
    return export_tree(workspace, applied, tree->round == 0 ? booster->intercepts : nullptr, arena);
}
