#include "score/output_names.h"

#include "score/scores.h"

/* Appends the contrast or the treatment that column `treatment` of the effects refers to. */
static void append_treatment_name(const rt_score *score, const rt_role_info *role,
                                  int64_t treatment, rtree_buffer *name)
{
    bool is_multi_arm = score->type == &rt_multi_arm_score;
    if (is_multi_arm ? role->label_count > score->treatment_count
                     : role->label_count == 2 && score->treatment_count == 1)
        rt_buffer_append_format(name, "%s - %s", rt_role_info_get_label(role, treatment + 1),
                                rt_role_info_get_label(role, 0));
    else if (score->treatment_count > 1 && role->name_count == score->treatment_count)
        rt_buffer_append_string(name, role->names[treatment]);
    else if (is_multi_arm)
        rt_buffer_append_format(name, "effect of arm %" PRId64, treatment + 1);
    else if (score->treatment_count > 1)
        rt_buffer_append_format(name, "effect of treatment %" PRId64, treatment);
    else
        rt_buffer_append_string(name, "effect");
}

static void append_effect_name(const rt_score *score, const rtree_schema *schema, int64_t output,
                               rtree_buffer *name)
{
    int64_t outcome = output / score->treatment_count;
    const char *outcome_name = rt_role_info_get_name(&schema->roles[RT_ROLE_OUTCOME], outcome);
    if (score->outcome_count > 1 && outcome_name)
        rt_buffer_append_format(name, "%s: ", outcome_name);
    append_treatment_name(score, &schema->roles[RT_ROLE_TREATMENT], output % score->treatment_count,
                          name);
    if (score->outcome_count > 1 && !outcome_name)
        rt_buffer_append_format(name, " on outcome %" PRId64, outcome);
}

/* Returns the class label or the outcome name that identifies `output`, or nullptr. */
static const char *find_outcome_name(const rt_score *score, const rt_role_info *outcome,
                                     int64_t output)
{
    if (score->type == &rt_probability_score)
        return rt_role_info_get_label(outcome, output);
    return score->type == &rt_mean_score && score->output_count > 1
               ? rt_role_info_get_name(outcome, output)
               : nullptr;
}

void rt_score_append_output_name(const rt_score *score, const rtree_schema *schema, int64_t output,
                                 rtree_buffer *name)
{
    const char *outcome_name = find_outcome_name(score, &schema->roles[RT_ROLE_OUTCOME], output);
    if (outcome_name)
        rt_buffer_append_string(name, outcome_name);
    else if (score->type->centred_role_count > 0)
        append_effect_name(score, schema, output, name);
    else if (score->type->append_output_name)
        score->type->append_output_name(score, output, name);
    else if (score->output_count == 1)
        rt_buffer_append_string(name, score->type->name);
    else
        rt_buffer_append_format(name, "%s %" PRId64, score->type->name, output);
}

rtree_status rt_score_get_output_name(const rt_score *score, const rtree_schema *schema,
                                      const rtree_options *fit_options,
                                      const rtree_options *call_options, int64_t output,
                                      rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_arena arena = {};
    rtree_buffer name = {};
    rt_score query;
    rtree_status status =
        rt_score_create_query_view(score, fit_options, call_options, &arena, &query, err);
    if (status == RTREE_OK && (output < 0 || output >= query.output_count))
        status = rt_set_error(err, RTREE_INVALID_ARGUMENT,
                              "output is %" PRId64 ", but must be from 0 to %" PRId64, output,
                              query.output_count - 1);
    if (status == RTREE_OK)
        rt_score_append_output_name(&query, schema, output, &name);
    rt_arena_free(&arena);
    return status == RTREE_OK ? rt_buffer_transfer(&name, out, err) : status;
}
