/* An upper bound on a branch's selection penalty. No set of splits can fit more noise than one mean
 * per distinct feature vector (pattern), and the rows that replicate a pattern estimate that noise.
 * This keeps the many weak effects in large tables of discrete features. */
#include "base/sort.h"
#include "estimators/tree/greedy.h"
#include "risk/cell.h"

/* Sums over the patterns in one node. between_expected and within_expected are the expected sums of
 * squares between and within patterns, for noise of variance 1. */
typedef struct branch_sums {
    rt_cell means;           /* of the patterns; its `squares` is the between-pattern sum */
    double singleton_weight; /* the weight of the patterns that have one row */
    double between_expected, within_expected, within_squares;
    double gain;      /* of all the splits in the branch */
    double best_gain; /* the total net gain of its best subtree */
    /* best_gain with each penalty capped, since the rule counts unsplit signal as noise. The
     * unpruned branch must exceed this, or strong splits would keep the uninformative splits below
     * them. */
    double capped_gain;
    double net_fraction; /* net gain / gain if the branch is left unpruned; else 0 */
} branch_sums;

static void sort_patterns(const rt_ranks *ranks, rt_row_list rows, rt_sort_item *items)
{
    for (int32_t i = 0; i < rows.count; i++) {
        const int32_t *codes = ranks->codes + rows.indices[i] * ranks->feature_count;
        uint64_t hash = 0;
        for (int64_t j = 0; j < ranks->feature_count; j++)
            hash = rt_hash(hash, (uint64_t)codes[j]);
        items[i] = (rt_sort_item){rt_mix_bits(hash), i};
    }
    rt_sort_items(items, items + rows.count, rows.count);
}

static void sum_leaves(const rt_score *score, const rt_leaf_assignment *assignment,
                       const rt_sort_item *items, branch_sums *leaves)
{
    for (int64_t i = 0; i < assignment->rows.count;) {
        rt_sort_item first = items[i];
        rt_cell pattern = {};
        for (; i < assignment->rows.count && items[i].key == first.key; i++) {
            int32_t row = assignment->rows.indices[items[i].index];
            rt_cell_add(&pattern, score->values[row], rt_get_weight(score->weight, row));
        }
        double bessel_factor = rt_cell_get_bessel_factor(pattern);
        branch_sums *leaf = &leaves[assignment->leaf_indices[first.index]];
        rt_cell_add(&leaf->means, pattern.mean, pattern.weight);
        leaf->singleton_weight += bessel_factor == 0 ? pattern.weight : 0;
        leaf->between_expected += pattern.weight * (1 - bessel_factor);
        leaf->within_expected += pattern.weight * bessel_factor;
        leaf->within_squares += pattern.squares;
    }
}

/* A typical penalty of one split, in units of the noise variance. */
static constexpr double TYPICAL_PENALTY = 10;

/* Compares the best subtree of `node`, which holds the sums of its children, with the unpruned
 * branch. The latter has Mallows's penalty of twice the noise variance per pattern, plus margins
 * for sampling error. New rows with an unseen pattern lose the gain; their fraction is estimated by
 * singleton_weight (Good 1953). */
static void evaluate_branch(branch_sums *node, const rt_split_record *record, double net_gain)
{
    double unpruned_gain = 0, penalty = record->gain - net_gain;
    if (node->within_expected > 0 && node->means.squares > 0) {
        double mean_weight = node->means.weight / (record->end - record->begin);
        double margin = 1 + sqrt(2 * mean_weight / node->within_expected);
        double noise = margin * node->within_squares / node->within_expected;
        double unseen_fraction = node->singleton_weight / node->means.weight;
        double mallows_penalty = noise * (2 * node->between_expected + 6 * mean_weight);
        unpruned_gain =
            node->gain * (1 - 2 * unseen_fraction -
                          (1 - unseen_fraction) * mallows_penalty / node->means.squares);
        penalty = fmin(penalty, TYPICAL_PENALTY * noise * mean_weight);
    }
    node->best_gain += net_gain;
    node->capped_gain = node->best_gain > 0 ? node->capped_gain + record->gain - penalty : 0;
    node->best_gain = fmax(node->best_gain, 0);
    if (unpruned_gain > node->capped_gain) {
        node->net_fraction = unpruned_gain / node->gain;
        node->best_gain = node->capped_gain = unpruned_gain;
    }
}

static void cap_penalties(const rt_unpruned_tree *unpruned, branch_sums *nodes, double *net_gain,
                          double *shrink_factor)
{
    const rt_tree_structure *structure = &unpruned->assignment.structure;
    for (int32_t split = structure->split_count - 1; split >= 0; split--) {
        const rt_split_record *record = &unpruned->records[split];
        branch_sums *node = &nodes[split];
        *node = (branch_sums){.gain = record->gain};
        for (int side = 0; side < 2; side++) {
            const branch_sums *child = &nodes[rt_get_child_index(structure, split, side)];
            node->means = rt_cell_merge(node->means, child->means);
            node->singleton_weight += child->singleton_weight;
            node->between_expected += child->between_expected;
            node->within_expected += child->within_expected;
            node->within_squares += child->within_squares;
            node->gain += child->gain;
            node->best_gain += child->best_gain;
            node->capped_gain += child->capped_gain;
        }
        evaluate_branch(node, record, net_gain[split]);
    }
    for (int32_t split = 0; split < structure->split_count; split++) {
        double net_fraction = nodes[split].net_fraction;
        if (net_fraction == 0)
            continue;
        for (int side = 0; side < 2; side++)
            nodes[rt_get_child_index(structure, split, side)].net_fraction = net_fraction;
        net_gain[split] = net_fraction * unpruned->records[split].gain;
        if (shrink_factor)
            shrink_factor[split] = fmax(shrink_factor[split], (1 + net_fraction) / 2);
    }
}

/* Requires score=mean, one output and ties in every feature. Clustered data is excluded, because
 * rows may replicate a pattern only by sharing a cluster. */
static bool may_have_replicates(const rt_tree_fit_context *context)
{
    bool tied = rt_is_mean_score(context->score.type) && context->score.output_count == 1;
    for (int64_t j = 0; j < context->ranks.feature_count; j++)
        tied &= context->ranks.feature_ranks[j].has_ties;
    return tied && !context->sample.is_clustered;
}

rtree_status rt_cap_replicate_penalties(const rt_tree_fit_context *context,
                                        const rt_unpruned_tree *unpruned, double *net_gain,
                                        double *shrink_factor)
{
    if (!may_have_replicates(context))
        return RTREE_OK;
    const rt_leaf_assignment *assignment = &unpruned->assignment;
    rt_arena arena = {};
    rt_sort_item *items = RT_NEW(&arena, rt_sort_item, 2 * assignment->rows.count);
    branch_sums *nodes = RT_NEW_ZERO(&arena, branch_sums, rt_count_nodes(&assignment->structure));
    if (items && nodes) {
        sort_patterns(&context->ranks, assignment->rows, items);
        sum_leaves(&context->score, assignment, items, nodes + assignment->structure.split_count);
        cap_penalties(unpruned, nodes, net_gain, shrink_factor);
    }
    rt_arena_free(&arena);
    return items && nodes ? RTREE_OK : rt_set_out_of_memory(context->err);
}
