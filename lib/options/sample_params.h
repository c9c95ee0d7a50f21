/* The options that group rows into sampling units. */
#ifndef RT_OPTIONS_SAMPLE_PARAMS_H
#define RT_OPTIONS_SAMPLE_PARAMS_H

#include "options/options.h"

typedef enum rt_duplicate_policy : uint8_t {
    RT_DUPLICATES_AUTO,
    RT_DUPLICATES_MERGE,
    RT_DUPLICATES_INDEPENDENT
} rt_duplicate_policy;

typedef struct rt_sample_params {
    rt_duplicate_policy duplicate_policy;
    bool equalize_clusters;
    int64_t block_length; /* 0 if rows are not grouped into blocks */
} rt_sample_params;

static inline rt_sample_params rt_parse_sample_params(const rtree_options *options)
{
    return (rt_sample_params){
        .duplicate_policy =
            rt_option_equals(options, RT_KEY_DUPLICATES, "auto")    ? RT_DUPLICATES_AUTO
            : rt_option_equals(options, RT_KEY_DUPLICATES, "merge") ? RT_DUPLICATES_MERGE
                                                                    : RT_DUPLICATES_INDEPENDENT,
        .equalize_clusters = rt_option_get_int(options, RT_KEY_EQUALIZE_CLUSTERS),
        .block_length = rt_option_get_int(options, RT_KEY_BLOCK_LENGTH),
    };
}

#endif
