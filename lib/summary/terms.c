#include "summary/terms.h"

#include <string.h>

#include "base/buffer.h"

[[nodiscard]] static rtree_status add_feature_terms(rt_summary *summary, int32_t feature,
                                                    bool for_regression, bool *is_level_present,
                                                    rt_terms *terms)
{
    int32_t level_count = terms->features->schema.features[feature].level_count;
    bool has_missing_values = false;
    memset(is_level_present, 0, (size_t)level_count * sizeof *is_level_present);
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        double value = rt_matrix_get(&terms->features->x, summary->rows.row_indices[i], feature);
        if (isnan(value))
            has_missing_values = true;
        else if (level_count > 0)
            is_level_present[(int32_t)value] = true;
    }
    if (level_count == 0)
        terms->items[terms->term_count++] = (rt_term){feature, RT_TERM_VALUE};
    bool skip_reference_level = for_regression;
    for (int32_t level = 0; level < level_count; level++) {
        if (is_level_present[level] && !skip_reference_level)
            terms->items[terms->term_count++] = (rt_term){feature, level};
        skip_reference_level &= !is_level_present[level];
    }
    if (has_missing_values)
        terms->items[terms->term_count++] = (rt_term){feature, RT_TERM_MISSING};
    return RTREE_OK;
}

rtree_status rt_terms_create(rt_summary *summary, const rtree_data *features, bool for_regression,
                             rt_terms *terms)
{
    *terms = (rt_terms){.features = features ? features : summary->data};
    RT_TRY(rt_summary_check_matrix(summary, &terms->features->x, "covariates", RT_MAX_FEATURES));
    RT_TRY(rt_data_check_features(terms->features, summary->err));
    int32_t *feature_indices = nullptr;
    int64_t feature_count = 0, capacity = 0, max_level_count = 0;
    RT_TRY(rt_summary_select_features(summary, terms->features->x.cols, &feature_indices,
                                      &feature_count));
    for (int64_t i = 0; i < feature_count; i++) {
        int64_t level_count = terms->features->schema.features[feature_indices[i]].level_count;
        capacity += 2 + rt_min(level_count, summary->rows.row_count);
        max_level_count = rt_max(max_level_count, level_count);
    }
    terms->items = RT_NEW(&summary->arena, rt_term, capacity);
    bool *is_level_present = RT_NEW(&summary->arena, bool, max_level_count);
    if (!terms->items || !is_level_present)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < feature_count; i++)
        RT_TRY(add_feature_terms(summary, feature_indices[i], for_regression, is_level_present,
                                 terms));
    return RTREE_OK;
}

void rt_terms_get_values(const rt_terms *terms, int64_t index, const rt_row_set *rows,
                         double *values)
{
    rt_term term = terms->items[index];
    for (int64_t i = 0; i < rows->row_count; i++) {
        double value = rt_matrix_get(&terms->features->x, rows->row_indices[i], term.feature);
        if (term.level == RT_TERM_MISSING)
            value = isnan(value) != 0;
        else if (term.level >= 0 && !isnan(value))
            value = value == term.level;
        values[i] = value;
    }
}

rtree_status rt_terms_set_row_name(const rt_terms *terms, int64_t index, rtree_table *table,
                                   int64_t row, rtree_error *err)
{
    rt_term term = terms->items[index];
    const rtree_schema *schema = &terms->features->schema;
    rtree_buffer name = {};
    rt_append_feature_name(schema, term.feature, &name);
    if (term.level == RT_TERM_MISSING)
        rt_buffer_append_string(&name, " is missing");
    else if (term.level >= 0 && schema->features[term.feature].level_names)
        rt_buffer_append_format(&name, "=%s",
                                schema->features[term.feature].level_names[term.level]);
    else if (term.level >= 0)
        rt_buffer_append_format(&name, "=%d", term.level);
    return rt_set_row_name_from_buffer(table, row, &name, err);
}
