/* The metadata of a data set: names, kinds and levels of the features; names and labels of the
 * roles. None of it is part of the data's fingerprint. */
#ifndef RT_DATA_SCHEMA_H
#define RT_DATA_SCHEMA_H

#include "base/arena.h"
#include "base/error.h"

typedef struct rt_feature_info {
    const char *name;            /* or nullptr */
    int32_t level_count;         /* of an unordered feature; 0 for one that is split as a number */
    const char **level_names;    /* rt_feature_count_levels elements, or nullptr */
    int32_t ordered_level_count; /* 0 unless `kind` is RTREE_COLUMN_ORDERED */
    rtree_column_kind kind;
    /* In a single tree: how far an export may round a threshold of this feature. No training row
     * changes sides within it. 0 elsewhere. */
    double threshold_tolerance;
} rt_feature_info;

/* The roles that can have names and labels are the first three: outcome, treatment, instrument. */
constexpr int RT_NAMED_ROLE_COUNT = 3;

typedef struct rt_role_info {
    int64_t name_count, label_count; /* 0 if there are none */
    const char **names;              /* by column */
    const char **labels;             /* by code */
    rtree_label_type label_type;
} rt_role_info;

struct rtree_schema {
    int64_t feature_count;
    rt_feature_info *features;
    rt_role_info roles[RT_NAMED_ROLE_COUNT]; /* indexed by rt_role_id */
};

/* Returns the level count of an ordered or unordered feature, and otherwise 0. */
static inline int32_t rt_feature_count_levels(const rt_feature_info *feature)
{
    return feature->level_count + feature->ordered_level_count;
}

static inline bool rt_column_kind_has_levels(rtree_column_kind kind)
{
    return kind == RTREE_COLUMN_CATEGORICAL || kind == RTREE_COLUMN_ORDERED;
}

/* Sets the kind of `feature`, and stores `level_count` in the field that the kind uses. */
static inline void rt_feature_set_kind(rt_feature_info *feature, rtree_column_kind kind,
                                       int32_t level_count)
{
    feature->kind = kind;
    feature->ordered_level_count = kind == RTREE_COLUMN_ORDERED ? level_count : 0;
    feature->level_count = level_count - feature->ordered_level_count;
}

/* Returns the name of a role's column, or nullptr. */
static inline const char *rt_role_info_get_name(const rt_role_info *role, int64_t column)
{
    return column >= 0 && column < role->name_count ? role->names[column] : nullptr;
}

/* Returns the label of a role's code, or nullptr. */
static inline const char *rt_role_info_get_label(const rt_role_info *role, int64_t code)
{
    return code >= 0 && code < role->label_count ? role->labels[code] : nullptr;
}

/* A deep copy in `arena`; check the arena for failure. */
rtree_schema rt_schema_copy(const rtree_schema *schema, rt_arena *arena);
/* Copies of `count` names, or nullptr for nullptr; check the arena for failure. */
const char **rt_names_copy(const char *const *names, int64_t count, rt_arena *arena);

/* How a message refers to a column, an arm or a class. */
typedef struct rt_identifier {
    char text[56];
} rt_identifier;

/* Returns `name` in quotes, truncated if it is long, or `index` if `name` is nullptr. */
rt_identifier rt_format_identifier(const char *name, int64_t index);

static inline rt_identifier rt_schema_identify_feature(const rtree_schema *schema, int64_t feature)
{
    return rt_format_identifier(schema->features[feature].name, feature);
}

#endif
