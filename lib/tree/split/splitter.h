/* The interface between the tree builder and its splitters.
 *
 * A splitter finds the best split of a node among some of its features. The plan (tree/plan.h)
 * assigns each feature to one splitter for small nodes, and to one for large nodes. For each tree,
 * the builder computes the root's gradients, draws its candidate features, and calls:
 *
 *     begin_tree(root), then search(root)
 *
 * Then, for each node that it splits:
 *
 *     assign_sides(node) on the splitter that found the split
 *     (it partitions the rows, and computes both children's gradients and candidates)
 *     partition_node(node, children), then search(right child) and search(left child)
 *
 * Splitters are called in the order of rt_splitter_id. They allocate only when they are created,
 * and so cannot fail. The fixed-point splitters compute bit-identical gains, so the choice among
 * them affects only speed. */
#ifndef RT_TREE_SPLIT_SPLITTER_H
#define RT_TREE_SPLIT_SPLITTER_H

#include <string.h>

#include "data/ranks.h"
#include "math/random.h"
#include "score/score.h"
#include "tree/params.h"
#include "tree/structure.h"

typedef enum rt_splitter_id : uint8_t {
    RT_SPLITTER_PRESORTED,
    RT_SPLITTER_LANES,
    RT_SPLITTER_MASKS,
    RT_SPLITTER_BINS,
    RT_SPLITTER_SCALAR,
    RT_SPLITTER_CATEGORICAL, /* last: it skips features that cannot beat the best numeric split */
    RT_SPLITTER_NONE         /* for a feature that is constant or is never a candidate */
} rt_splitter_id;

constexpr int RT_SPLITTER_COUNT = RT_SPLITTER_NONE;

typedef enum rt_node_size_class : uint8_t { RT_SMALL_NODE, RT_LARGE_NODE } rt_node_size_class;

/* The splitter of each feature. It may change between trees, but not within one. */
typedef struct rt_split_plan {
    int32_t max_small_node_size;     /* a node of more rows is large */
    int32_t small_node_capacity;     /* bounds max_small_node_size in every later plan */
    rt_splitter_id *splitter_ids[2]; /* by size class, then by feature */
    /* By size class: the splitter of every feature that can be a candidate, or RT_SPLITTER_NONE if
     * they differ. */
    rt_splitter_id sole_splitter_id[2];
    bool is_enabled[RT_SPLITTER_COUNT]; /* constant: the splitters that the builder creates */
} rt_split_plan;

static inline rt_node_size_class rt_get_size_class(const rt_split_plan *plan, int64_t row_count)
{
    return row_count > plan->max_small_node_size ? RT_LARGE_NODE : RT_SMALL_NODE;
}

/* The centred, weighted gradients of rows, and their other statistics. Each array has the context's
 * `stride` elements for each gradient or channel. */
typedef struct rt_gradient_table {
    double *gradients; /* gradient_count x stride */
    double *hessians;  /* weight x second derivative; nullptr if it is 1 for every row */
    uint8_t *arms;
    /* channel_count x stride, or nullptr with double_precision. The channels are the gradients,
     * then the Hessian if has_hessians, then arm indicators, two 16-bit counters to a channel. */
    int32_t *fixed_point;
    const int32_t *row_indices;
} rt_gradient_table;

/* What the builder shares with its splitters, which write only to `scratch`. */
typedef struct rt_split_context {
    const rt_ranks *ranks;
    const rt_score *score;
    rt_tree_params params;
    const struct rt_tree_kernels *kernels;
    rt_split_plan plan;
    int64_t row_capacity;
    int64_t stride; /* row_capacity + RT_PADDING */
    int gradient_count, arm_count, channel_count;
    bool has_hessians;
    int32_t max_level_codes; /* the largest code_count of a categorical feature, or 0 */
    const double *weights;   /* by row; nullptr if every weight is 0 or 1 */
    int32_t *scratch;        /* `stride` elements, which any call may overwrite */

    /* The current tree. A position is an index into by_position.row_indices, in which each node's
     * rows are contiguous. A node's gradients are valid only while it is being searched. */
    rt_gradient_table by_position;
    const int32_t *root_row_indices;
    const uint8_t *is_estimation_row; /* by row, or nullptr */
} rt_split_context;

/* The largest code_count of a feature of the bin splitter. */
constexpr int RT_MAX_BIN_CODES = 128;

/* Bins need several rows each, in the root at least. */
static inline bool rt_can_use_bins(const rt_split_context *context, int32_t feature)
{
    rt_feature_ranks ranks = context->ranks->feature_ranks[feature];
    return ranks.level_count == 0 && !ranks.is_constant &&
           ranks.code_count <= rt_min(RT_MAX_BIN_CODES, context->row_capacity / 4);
}

/* Returns the number of sums in a bin: the row count, the gradients, the Hessian and the arms. */
static inline int rt_count_bin_slots(const rt_split_context *context)
{
    return 1 + context->gradient_count + context->has_hessians + context->arm_count;
}

typedef struct rt_split_candidate {
    double gain, adjusted_gain; /* adjusted_gain is 0 while there is no candidate */
    int32_t feature;
    int32_t cut; /* identifies the split to the splitter that found it */
    /* A numeric threshold lies between the values of these two rows. If low_row is missing, the
     * split sends the missing rows right and all others left. */
    int32_t low_row, high_row;
    bool missing_right;
} rt_split_candidate;

/* A node that may yet be split. */
typedef struct rt_open_node {
    int32_t begin, end; /* positions */
    int32_t depth;
    int32_t *parent_link; /* the element of rt_split.child that refers to this node */
    rt_split_candidate best;
    double candidate_count; /* see rt_split_record; only with double_precision */
} rt_open_node;

/* A node during its split search. Splitters write only node.best and node.candidate_count. */
typedef struct rt_node_search {
    rt_open_node node;
    int32_t row_count;
    bool is_splittable; /* if false, feature_counts are 0 and the fields between are undefined */
    int32_t min_child_size;
    double hessian_sum;
    int32_t fixed_hessian_sum;
    double gain_scale;      /* converts a fixed-point gain to the unit of node.best */
    rt_gradients gradients; /* the node's part of the context's by_position */
    int32_t arm_row_counts[RT_MAX_ARMS];
    uint64_t tie_break_seed;
    /* The candidate features, by rt_splitter_id. The arrays are padded by RT_PADDING. */
    int32_t feature_counts[RT_SPLITTER_COUNT + 1], *features[RT_SPLITTER_COUNT + 1];
} rt_node_search;

/* A splitter's workspace is a struct whose first member is this one. */
typedef struct rt_splitter rt_splitter;
struct rt_splitter {
    /* Optional. Builds any state that the splitter keeps for each node, for the root. */
    void (*begin_tree)(rt_splitter *splitter, rt_node_search *root);
    /* Optional. Derives the state of `children` from that of their parent. sides[i] is the side of
     * the row that was at position children[0].node.begin + i before the stable partition. */
    void (*partition_node)(rt_splitter *splitter, const int32_t *sides, rt_node_search children[2]);
    /* Updates search->node.best from the splitter's candidate features, of which there is at least
     * one. It is nullptr if the two functions above search while their data is in cache. */
    void (*search)(rt_splitter *splitter, rt_node_search *search);
    /* Applies node->best: sets sides[i] to 1 if the row at position node->begin + i goes right, and
     * otherwise to 0, and completes `split`, the last of `structure`. Returns false if
     * split->missing_right is undetermined; missing values then go to the larger child. */
    bool (*assign_sides)(rt_splitter *splitter, const rt_open_node *node,
                         rt_tree_structure *structure, rt_split *split, int32_t *sides);
};

/* Creates a splitter in `arena`. It borrows `context`. The caller checks arena->failed. */
typedef rt_splitter *rt_splitter_create_fn(const rt_split_context *context, rt_arena *arena);

/* The vectorised splitters are created through tree/dispatch.h. */
rt_splitter_create_fn rt_scalar_splitter_create, rt_categorical_splitter_create;

/* Converts a fixed-point gain, given as the bits of a float, to the unit of search->node.best. */
static inline double rt_scale_gain(const rt_node_search *search, int32_t gain_bits)
{
    float fixed_gain = 0;
    static_assert(sizeof fixed_gain == sizeof gain_bits);
    memcpy(&fixed_gain, &gain_bits, sizeof fixed_gain);
    return fixed_gain * search->gain_scale;
}

/* Compares a fixed-point gain, given as the bits of a float, with search->node.best. If it is
 * better, stores the gain and `feature` there and returns true; the caller then sets the other
 * fields. The result does not depend on the order in which features are proposed. */
static inline bool rt_propose_split(rt_node_search *search, int32_t gain_bits, int32_t feature)
{
    double gain = rt_scale_gain(search, gain_bits);
    rt_split_candidate *best = &search->node.best;
    if (gain < best->adjusted_gain || gain == 0 ||
        (gain == best->adjusted_gain &&
         rt_mix_bits(search->tie_break_seed + (uint32_t)feature) <=
             rt_mix_bits(search->tie_break_seed + (uint32_t)best->feature)))
        return false;
    best->gain = best->adjusted_gain = gain;
    best->feature = feature;
    return true;
}

/* Implements assign_sides for any numeric split, from node->best.low_row and the rank codes. */
static inline bool rt_assign_sides_by_code(const rt_split_context *context,
                                           const rt_open_node *node, rt_split *split,
                                           int32_t *sides)
{
    const int32_t *codes = context->ranks->codes + split->feature;
    const int32_t *row_indices = context->by_position.row_indices + node->begin;
    int64_t feature_count = context->ranks->feature_count;
    int32_t low_code = codes[node->best.low_row * feature_count];
    split->missing_right |= low_code == 0;
    /* Subtracting 1 wraps the missing code, 0, around to UINT32_MAX. */
    uint32_t offset = split->missing_right;
    uint32_t max_left_code = low_code == 0 ? INT32_MAX : (uint32_t)low_code - offset;
    bool has_missing = false;
    for (int32_t i = 0, row_count = node->end - node->begin; i < row_count; i++) {
        uint32_t code = (uint32_t)codes[row_indices[i] * feature_count];
        sides[i] = code - offset > max_left_code;
        has_missing |= code == 0;
    }
    return has_missing;
}

#endif
