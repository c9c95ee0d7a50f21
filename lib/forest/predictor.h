/* The compiled form of a boosted forest, which is built when one is fitted, loaded or merged. */
#ifndef RT_FOREST_PREDICTOR_H
#define RT_FOREST_PREDICTOR_H

#include "forest/compiled_trees.h"
#include "forest/init_tables.h"

/* Omits the trees that are a single leaf of 0. */
typedef struct rt_predictor {
    rt_compiled_trees rounds;
    rt_init_tables init_model;
    /* Each booster's initial model starts with this many trees that may split on several features.
     * They are compiled with `rounds`. */
    int64_t interaction_count;
    const rt_forest_tree **round_sources; /* by tree of `rounds` */
    /* The trees [a, b) of the forest are the trees [round_offsets[a], round_offsets[b]) of `rounds`
     * and [init_offsets[a], init_offsets[b]) of init_model. */
    int32_t *round_offsets, *init_offsets;
} rt_predictor;

/* Sets forest->predictor, in `arena`. It is nullptr for a random forest, for one from release 1.0,
 * and if the trees exceed a limit of the compiled form; predictions then traverse the trees. */
[[nodiscard]] rtree_status rt_forest_compile_predictor(rtree_forest *forest, rt_arena *arena,
                                                       rtree_error *err);

#endif
