/* The public function that fits a forest. */
#include "estimators/forest/memory.h"
#include "estimators/forest/pipeline.h"
#include "options/keys.h"
#include "score/registry.h"

rtree_status rtree_forest_fit(const rtree_data *data, const rtree_options *options,
                              rtree_forest **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    RT_TRY(rt_score_check_roles(data, options, err));
    RT_TRY(rt_check_forest_memory(data, options, err));
    RT_TRY(rt_forest_fit(data, options, out, err));
    rt_warn_about_unused_options(options, "forest", err);
    return RTREE_OK;
}
