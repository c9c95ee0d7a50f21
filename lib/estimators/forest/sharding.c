#include "estimators/forest/sharding.h"

rtree_status rt_get_shard_range(const rt_forest_params *params, int64_t group_size,
                                int64_t *first_group, int64_t *group_count, rtree_error *err)
{
    int64_t total_group_count = (params->estimator_count + group_size - 1) / group_size;
    int64_t shard_count = rt_min(params->shard_count, total_group_count);
    if (params->range_start || params->range_length)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "set either shard and shards, or first_tree and tree_count");
    if (params->shard_index >= shard_count)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "shard is %" PRId64 ", but only %" PRId64 " shards have trees",
                            params->shard_index, shard_count);
    *first_group = total_group_count * params->shard_index / shard_count;
    *group_count = total_group_count * (params->shard_index + 1) / shard_count - *first_group;
    return RTREE_OK;
}

rtree_status rt_resolve_shard(rt_train_context *context, rtree_error *err)
{
    int64_t group_size = context->forest->sampling.group_size, first_group = 0, group_count = 0;
    RT_TRY(rt_get_shard_range(&context->params, group_size, &first_group, &group_count, err));
    rtree_options options = context->options;
    rt_option_unset(&options, RT_KEY_SHARD);
    rt_option_unset(&options, RT_KEY_SHARDS);
    if (group_count * group_size < context->params.estimator_count) {
        rt_option_set_int(&options, RT_KEY_FIRST_TREE, first_group * group_size);
        rt_option_set_int(&options, RT_KEY_TREE_COUNT, group_count * group_size);
    }
    return rt_train_context_set_options(context, &options, err);
}
