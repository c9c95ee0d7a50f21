/* The public functions that let the shards of a forest share their nuisance estimates. */
#include "base/table.h"
#include "forest/forest.h"
#include "nuisance/nuisance.h"
#include "score/registry.h"

rtree_status rtree_options_set_centring(rtree_options *options, rtree_centring_fn centring,
                                        void *context, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(options);
    options->callbacks[RT_CALLBACK_NUISANCE] = (rt_callback){(void (*)(void))centring, context};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status create_nuisance_table(const rtree_data *completed,
                                                        const rt_score_type *type, rt_arena *arena,
                                                        rtree_table **out, rtree_error *err)
{
    rt_role nuisances[RT_NUISANCE_ROLE_COUNT];
    int64_t row_count = completed->x.rows, column_count = 0;
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++) {
        rt_role_id role = rt_nuisance_roles[i];
        nuisances[i] = rt_score_uses_nuisance(type, role) ? completed->roles[role] : (rt_role){};
        column_count += nuisances[i].column_count;
    }
    const char **names = RT_NEW(arena, const char *, column_count);
    if (!names)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0, next = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        for (int64_t k = 0; k < nuisances[i].column_count; k++)
            names[next++] = rt_role_get_name(rt_nuisance_roles[i]);
    RT_TRY(rt_table_create(row_count, column_count, names, out, err));
    double *cell = (*out)->values;
    for (int64_t row = 0; row < row_count; row++)
        for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
            for (int64_t k = 0; k < nuisances[i].column_count; k++)
                *cell++ = nuisances[i].values[row * nuisances[i].column_count + k];
    return RTREE_OK;
}

rtree_status rtree_forest_fit_centring(const rtree_data *data, const rtree_options *options,
                                       rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    rt_limit_call_memory(rt_parse_forest_params(options).max_memory);
    const rt_score_type *type = nullptr;
    RT_TRY(rt_score_find_type(options, &type, err));
    RT_TRY(rt_score_check_roles(data, options, err));
    rt_arena arena = {};
    rtree_data completed;
    rtree_status status =
        rt_estimate_nuisances(data, type, nullptr, options, &arena, &completed, err);
    if (status == RTREE_OK)
        status = create_nuisance_table(&completed, type, &arena, out, err);
    rt_arena_free(&arena);
    return status;
}
