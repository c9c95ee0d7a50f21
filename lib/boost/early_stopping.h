/* Early stopping: the first boosters of a forest grow in lockstep until their pooled out-of-bag
 * loss stops falling. Meanwhile their out-of-bag gains show which features are relevant. */
#ifndef RT_BOOST_EARLY_STOPPING_H
#define RT_BOOST_EARLY_STOPPING_H

#include "boost/out_of_bag.h"

/* What the early stopping runs of one fit share. */
typedef struct rt_lockstep {
    const rt_boost_problem *problem;
    rt_sampling sampling; /* disjoint pairs, so every row is out of bag for half of the boosters */
    double oob_share;     /* of the sampling units, for one booster */
    rt_execution execution;
    int32_t booster_count;
    int worker_count;
    rt_boost_workspace **workspaces;
    rt_oob_evaluator *evaluator;
} rt_lockstep;

typedef struct rt_loss_point {
    int32_t round_count;
    double loss;
} rt_loss_point;

/* Even where no signal shows, the boosters look for one, so that intervals allow for a faint one.
 */
static constexpr int32_t RT_MIN_ROUND_COUNT = 2;

/* Outputs share their trees, and one that needs few rounds would only fit noise in the others. */
typedef struct rt_output_stop {
    rt_loss_point best; /* the output's own least loss */
    bool is_stopped;    /* rounds past `best` leave the output unchanged */
} rt_output_stop;

/* The result of early stopping, with or without the initial model. */
typedef struct rt_boost_path {
    bool has_init_model;
    int32_t run_count, point_count;
    rt_booster_run runs[2 * RT_MIN_BOOSTER_COUNT];
    rt_feature_evidence evidence[RT_MAX_ROUNDS]; /* by round */
    /* Point i has i rounds for i <= 8. Later points are about an eighth apart. */
    rt_loss_point curve[RT_MAX_ROUNDS + 1];
    /* At the point of least loss. */
    int32_t best_round_count;
    rt_oob_loss best_loss;
    float *oob_raw;
    rt_output_stop *output_stops; /* by output */
} rt_boost_path;

/* Returns the number of boosters that grow in lockstep, for cell_count = rows x outputs. */
int32_t rt_count_lockstep_boosters(int64_t cell_count);

/* Allocates the workspaces in `arena`. `sampling` is that of the forest. */
[[nodiscard]] rtree_status rt_lockstep_init(rt_lockstep *lockstep, const rt_boost_problem *problem,
                                            const rt_sampling *sampling, rt_execution execution,
                                            rt_arena *arena, rtree_error *err);

/* Grows one path, in `arena`. Unless `rival` is nullptr, it gives up once it cannot beat that path.
 */
[[nodiscard]] rtree_status rt_run_early_stopping(const rt_lockstep *lockstep, bool has_init_model,
                                                 const rt_boost_path *rival, rt_arena *arena,
                                                 rt_boost_path **out, rtree_error *err);

#endif
