/* The public functions that read or free a fitted forest. */
#include "forest/forest.h"
#include "score/output_names.h"
#include "score/survival.h"

void rtree_forest_free(rtree_forest *forest)
{
    rt_forest_free(forest);
}

int64_t rtree_forest_outputs(const rtree_forest *forest)
{
    return forest ? forest->score.output_count : 0;
}

rtree_status rtree_forest_outputs_for(const rtree_forest *forest, const rtree_options *options,
                                      int64_t *outputs, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(outputs);
    return rt_score_count_outputs(&forest->score, forest->options, options, outputs, err);
}

rtree_status rtree_forest_survival_times(const rtree_forest *forest, const double **times,
                                         int64_t *count, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    return rt_survival_get_times(&forest->score, forest->options, times, count, err);
}

rtree_status rtree_forest_output_name(const rtree_forest *forest, const rtree_options *options,
                                      int64_t output, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    return rt_score_get_output_name(&forest->score, &forest->schema, forest->options, options,
                                    output, out, err);
}

int64_t rtree_forest_trees(const rtree_forest *forest)
{
    return forest ? rt_forest_count_estimators(forest) : 0;
}

int64_t rtree_forest_rows(const rtree_forest *forest)
{
    return forest ? forest->score.row_count : 0;
}

const rtree_options *rtree_forest_options(const rtree_forest *forest)
{
    return forest ? forest->options : nullptr;
}

const rtree_schema *rtree_forest_schema(const rtree_forest *forest)
{
    return forest ? &forest->schema : nullptr;
}

rtree_status rtree_forest_centring(const rtree_forest *forest, const char *role, rtree_matrix *out,
                                   rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(out);
    rt_role_id id = 0;
    RT_TRY(rt_role_find(role, &id, err));
    rt_role nuisance = rt_forest_get_nuisance(forest, id);
    if (!nuisance.values)
        return rt_set_error(err, RTREE_UNSUPPORTED, "a forest with the %s score keeps no %s",
                            forest->score.type->name, role);
    *out = rt_matrix_wrap(nuisance.values, forest->score.row_count, nuisance.column_count);
    return RTREE_OK;
}
