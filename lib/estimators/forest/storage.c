/* The public functions that save and load a forest. */
#include "forest/codec.h"

rtree_status rtree_forest_save(const rtree_forest *forest, const char *path, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_file(&rt_forest_codec, forest, path, err);
}

rtree_status rtree_forest_save_buffer(const rtree_forest *forest, rtree_buffer **out,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_buffer(&rt_forest_codec, forest, out, err);
}

rtree_status rtree_forest_load(const char *path, rtree_forest **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_file(&rt_forest_codec, path, &model, err));
    *out = model;
    return RTREE_OK;
}

rtree_status rtree_forest_load_buffer(const void *bytes, int64_t size, rtree_forest **out,
                                      rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_buffer(&rt_forest_codec, bytes, size, &model, err));
    *out = model;
    return RTREE_OK;
}
