/* Reading options inside the library. */
#include "options/options.h"

#include <math.h>
#include <string.h>

const char *rt_option_get_string(const rtree_options *options, rt_key key)
{
    return rt_option_is_set(options, key) ? options->values[key].memory : rt_keys[key].default_text;
}

bool rt_option_equals(const rtree_options *options, rt_key key, const char *value)
{
    return strcmp(rt_option_get_string(options, key), value) == 0;
}

const double *rt_option_get_doubles(const rtree_options *options, rt_key key, int64_t *count)
{
    *count = rt_option_get_int_or(options, key, 0);
    return *count > 0 ? options->values[key].memory : nullptr;
}

rtree_options rt_options_overlay(const rtree_options *options, const rtree_options *overrides)
{
    rtree_options view = options ? *options : (rtree_options){};
    for (int key = 0; overrides && key < RT_KEY_COUNT; key++)
        if (overrides->values[key].set)
            view.values[key] = overrides->values[key];
    for (int id = 0; overrides && id < RT_CALLBACK_COUNT; id++)
        if (overrides->callbacks[id].function)
            view.callbacks[id] = overrides->callbacks[id];
    return view;
}

void rt_option_set_int(rtree_options *view, rt_key key, int64_t value)
{
    view->values[key] = (rt_option_value){.set = true, .integer = value};
}

void rt_option_set_double(rtree_options *view, rt_key key, double value)
{
    view->values[key] = (rt_option_value){.set = true, .real = value};
}

void rt_option_set_string(rtree_options *view, rt_key key, const char *value)
{
    view->values[key] = (rt_option_value){.set = true, .memory = (void *)value};
}

void rt_option_set_doubles(rtree_options *view, rt_key key, const double *values, int64_t count)
{
    view->values[key] = (rt_option_value){.set = true, .integer = count, .memory = (void *)values};
}

void rt_option_unset(rtree_options *view, rt_key key)
{
    view->values[key] = (rt_option_value){};
}

rtree_options *rt_options_copy_for_model(const rtree_options *options, rt_arena *arena)
{
    rtree_options *copy = RT_NEW(arena, rtree_options, 1);
    if (!copy)
        return nullptr;
    *copy = rt_options_overlay(options, nullptr);
    rt_option_unset(copy, RT_KEY_THREADS);
    rt_option_unset(copy, RT_KEY_MAX_MEMORY);
    copy->callbacks[RT_CALLBACK_PROGRESS] = copy->callbacks[RT_CALLBACK_NUISANCE] = (rt_callback){};
    for (int key = 0; key < RT_KEY_COUNT; key++) {
        rt_option_value *value = &copy->values[key];
        if (value->set && rt_keys[key].type == RT_TYPE_STRING)
            value->memory = rt_alloc_string(arena, value->memory);
        if (value->set && rt_keys[key].type == RT_TYPE_DOUBLES)
            value->memory = RT_NEW_COPY(arena, double, value->memory, value->integer);
    }
    return arena->failed ? nullptr : copy;
}

rtree_status rt_option_get_feature_indices(const rtree_options *options, rt_key key,
                                           int64_t feature_count, rt_arena *arena, int32_t **out,
                                           int64_t *count, rtree_error *err)
{
    const double *values = rt_option_get_doubles(options, key, count);
    *out = nullptr;
    if (!values)
        return RTREE_OK;
    bool *seen = RT_NEW_ZERO(arena, bool, feature_count);
    *out = RT_NEW(arena, int32_t, *count);
    if (!seen || !*out)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < *count; i++) {
        double value = values[i];
        if (!(value >= 0 && value < (double)feature_count) || value != floor(value) ||
            seen[(int)value])
            return rt_set_error(
                err, RTREE_INVALID_OPTION,
                "%s has %g, but must list distinct feature indices from 0 to %" PRId64,
                rt_keys[key].name, value, feature_count - 1);
        (*out)[i] = (int32_t)value;
        seen[(*out)[i]] = true;
    }
    return RTREE_OK;
}
