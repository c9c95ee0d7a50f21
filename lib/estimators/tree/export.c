/* Exports a tree as rules, Graphviz DOT or JSON, in time linear in the output size. */
#include <string.h>

#include "data/value_text.h"
#include "estimators/tree/actions.h"
#include "math/elementary.h"
#include "score/output_names.h"

typedef struct tree_writer {
    const rtree_tree *tree;
    const rt_tree_structure *structure;
    rtree_buffer out, unescaped; /* `unescaped` buffers text that still needs escaping */
} tree_writer;

/* Returns the byte length of the UTF-8 character at `text`, or 0 if it is malformed. */
static int get_utf8_length(const unsigned char *text)
{
    int length = text[0] < 0x80   ? 1
                 : text[0] < 0xc2 ? 0
                 : text[0] < 0xe0 ? 2
                                  : 3 + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0xffU >> (length + 1));
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_valid =
        length < 3 || (length == 3 ? code >= 0x800 && (code >> 11) != 0x1b
                                   : code >= 0x10000 && code <= 0x10ffff && text[0] < 0xf8);
    return is_valid ? length : 0;
}

/* Writes `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD. */
static void write_quoted(rtree_buffer *out, const char *text)
{
    rt_buffer_append_string(out, "\"");
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = get_utf8_length(next);
        if (length == 0 || *next < 0x20 || *next == 0x7f)
            rt_buffer_append_format(out, "\\u%04x", length ? (unsigned)*next : 0xfffdU);
        else if (*next == '"' || *next == '\\')
            rt_buffer_append_format(out, "\\%c", *next);
        else
            rt_buffer_append(out, next, length);
        next += length ? length : 1;
    }
    rt_buffer_append_string(out, "\"");
}

/* Writes `name` in quotes, so that it cannot be parsed as a number, a default name or syntax. If
 * `name` is nullptr, writes `prefix` and `index`. */
static void write_name(rtree_buffer *out, const char *name, const char *prefix, int32_t index)
{
    if (name)
        write_quoted(out, name);
    else
        rt_buffer_append_format(out, "%s%d", prefix, index);
}

static void write_level(rtree_buffer *out, const rt_feature_info *feature, int32_t level)
{
    write_name(out, feature->level_names ? feature->level_names[level] : nullptr, "", level);
}

static void write_threshold(rtree_buffer *out, const rt_feature_info *feature, double threshold)
{
    if (feature->level_names && threshold >= 0 && threshold < feature->ordered_level_count)
        write_level(out, feature, (int32_t)threshold);
    else
        rt_append_feature_value(out, feature->kind, threshold, feature->threshold_tolerance);
}

/* Writes the condition for the right child of a categorical split, or the left child of a numeric
 * split. */
static void write_condition(const tree_writer *state, const rt_split *split, rtree_buffer *out)
{
    const rt_feature_info *feature = &state->tree->schema.features[split->feature];
    write_name(out, feature->name, "x", split->feature);
    if (split->categorical) {
        rt_buffer_append_string(out, " in {");
        for (int32_t i = 0; i < split->levels.count; i++) {
            int32_t level = state->structure->levels[split->levels.first + i];
            rt_buffer_append_string(out, i > 0 ? ", " : "");
            write_level(out, feature, level);
        }
        rt_buffer_append_string(out, "}");
    } else if (isinf(split->threshold)) {
        rt_buffer_append_string(out, " is present");
    } else {
        rt_buffer_append_string(out, " <= ");
        write_threshold(out, feature, split->threshold);
    }
    if (split->missing_right == split->categorical)
        rt_buffer_append_string(out, " or missing");
}

/* Returns enough significant digits of `estimate` to resolve std_error. */
static int count_estimate_digits(double estimate, double std_error)
{
    double ratio = fabs(estimate) / std_error;
    return ratio > 1e3 ? (int)fmin(15, rt_log10(ratio) + 4) : 6;
}

/* Writes the name of an output. A name that may contain the user's text is quoted, so that it
 * cannot be parsed as syntax. */
static void write_output_name(const rtree_tree *tree, int64_t output, rtree_buffer *out)
{
    rtree_buffer name = {}, default_name = {};
    rt_tree_append_output_name(tree, output, &name);
    rt_score_append_output_name(&tree->score, &(rtree_schema){}, output, &default_name);
    if (name.failed || default_name.failed)
        out->failed = true;
    else if (strcmp(name.bytes, default_name.bytes) == 0)
        rt_buffer_append_string(out, name.bytes);
    else
        write_quoted(out, name.bytes);
    rt_buffer_clear(&name);
    rt_buffer_clear(&default_name);
}

static void write_leaf(const tree_writer *state, int32_t node, const char *separator,
                       rtree_buffer *out)
{
    const rt_node_estimates *nodes = &state->tree->nodes;
    rt_buffer_append_format(out, "leaf %d, n = %d", node - state->structure->split_count,
                            nodes->row_counts[node]);
    if (rt_is_policy_tree(state->tree)) {
        int32_t arm = rt_get_node_action(state->tree, node);
        rt_buffer_append_format(out, "%saction = ", separator);
        write_name(out, rtree_schema_get_label(&state->tree->schema, "treatment", arm), "arm ",
                   arm);
    }
    if (!rt_is_estimate_defined(nodes->reason[node])) {
        rt_buffer_append_format(out, "%s%s", separator, rtree_reason_string(nodes->reason[node]));
        return;
    }
    for (int64_t k = 0, index = node * nodes->output_count; k < nodes->output_count; k++, index++) {
        double estimate = nodes->estimate[index], std_error = nodes->std_error[index];
        rt_buffer_append_string(out, separator);
        write_output_name(state->tree, k, out);
        rt_buffer_append_string(out, " = ");
        rt_buffer_append_double(out, estimate, count_estimate_digits(estimate, std_error));
        if (isnan(std_error))
            continue;
        rt_buffer_append_string(out, " (se ");
        rt_buffer_append_double(out, std_error, 3);
        rt_buffer_append_string(out, ")");
    }
}

/* Indents by `depth`. Beyond MAX_INDENT_DEPTH, writes the depth as a number instead of more spaces.
 */
static void write_indent(rtree_buffer *out, int32_t depth)
{
    constexpr int MAX_INDENT_DEPTH = 32;
    rt_buffer_append_format(out, "%*s", depth < MAX_INDENT_DEPTH ? 2 * depth : 2 * MAX_INDENT_DEPTH,
                            "");
    if (depth > MAX_INDENT_DEPTH)
        rt_buffer_append_format(out, "[%d] ", depth);
}

static int32_t get_branch(const tree_writer *state, int32_t split, bool condition_value)
{
    return rt_get_child_index(state->structure, split,
                              condition_value == state->structure->splits[split].categorical);
}

static void write_rules(tree_writer *state, const int32_t *parent)
{
    rtree_buffer *out = &state->out;
    for (int32_t node = 0, depth = 0;;) {
        write_indent(out, depth);
        if (node < state->structure->split_count) {
            rt_buffer_append_string(out, "if ");
            write_condition(state, &state->structure->splits[node], out);
            rt_buffer_append_string(out, ":\n");
            node = get_branch(state, node, true);
            depth++;
            continue;
        }
        write_leaf(state, node, ", ", out);
        rt_buffer_append_string(out, "\n");
        for (; depth > 0 && node == get_branch(state, parent[node], false); depth--)
            node = parent[node];
        if (depth == 0)
            return;
        write_indent(out, depth - 1);
        rt_buffer_append_string(out, "else:\n");
        node = get_branch(state, parent[node], false);
    }
}

/* Moves state->unescaped into a DOT string. Graphviz expands entities inside strings, so & is
 * escaped. It also limits the length of a literal, so a long one is split and joined with +. */
static void write_dot_label(tree_writer *state)
{
    constexpr int MAX_LITERAL_LENGTH = 2000;
    rtree_buffer *out = &state->out;
    for (int64_t i = 0, length = 0; i < state->unescaped.size; i++, length++) {
        const char character[] = {state->unescaped.bytes[i], '\0'};
        if (length >= MAX_LITERAL_LENGTH && (character[0] & 0xc0) != 0x80) {
            rt_buffer_append_string(out, "\" + \"");
            length = 0;
        }
        static const char special[] = "\"\\&\n";
        static const char *const escaped[] = {"\\\"", "\\\\", "&amp;", "\\n", ""};
        const char *found = strchr(special, character[0]);
        rt_buffer_append_string(out, found ? escaped[found - special] : character);
    }
    state->unescaped.size = 0;
}

static void write_dot(tree_writer *state)
{
    rtree_buffer *out = &state->out;
    rt_buffer_append_string(out, "digraph tree {\n  node [shape=box];\n");
    for (int32_t node = 0; node < rt_count_nodes(state->structure); node++) {
        bool split = node < state->structure->split_count;
        if (split)
            write_condition(state, &state->structure->splits[node], &state->unescaped);
        else
            write_leaf(state, node, "\n", &state->unescaped);
        rt_buffer_append_format(out, "  %d [label=\"", node);
        write_dot_label(state);
        rt_buffer_append_string(out, split ? "\"];\n" : "\", style=rounded];\n");
        if (split)
            rt_buffer_append_format(out, "  %d -> %d [label=yes];\n  %d -> %d [label=no];\n", node,
                                    get_branch(state, node, true), node,
                                    get_branch(state, node, false));
    }
    rt_buffer_append_string(out, "}\n");
}

static void write_json_number(rtree_buffer *out, double value)
{
    if (isfinite(value))
        rt_append_shortest_decimal(out, value, 0);
    else
        rt_buffer_append_string(out, "null");
}

static void write_json_string(rtree_buffer *out, const char *text)
{
    if (text)
        write_quoted(out, text);
    else
        rt_buffer_append_string(out, "null");
}

static void write_json_array(rtree_buffer *out, const char *key, const double *values,
                             int64_t count)
{
    rt_buffer_append_format(out, ", \"%s\": [", key);
    for (int64_t k = 0; k < count; k++) {
        rt_buffer_append_string(out, k > 0 ? ", " : "");
        write_json_number(out, values[k]);
    }
    rt_buffer_append_string(out, "]");
}

static void write_json_split(tree_writer *state, int32_t node)
{
    rtree_buffer *out = &state->out;
    const rt_split *split = &state->structure->splits[node];
    rt_buffer_append_format(out, "\"column\": %d, ", split->feature);
    if (split->categorical) {
        rt_buffer_append_string(out, "\"right_levels\": [");
        for (int32_t i = 0; i < split->levels.count; i++)
            rt_buffer_append_format(out, "%s%d", i > 0 ? ", " : "",
                                    state->structure->levels[split->levels.first + i]);
        rt_buffer_append_string(out, "]");
    } else {
        rt_buffer_append_string(out, "\"threshold\": ");
        write_json_number(out, split->threshold);
    }
    rt_buffer_append_format(out, ", \"left\": %d, \"right\": %d, \"missing_right\": %s",
                            rt_get_child_index(state->structure, node, 0),
                            rt_get_child_index(state->structure, node, 1),
                            split->missing_right ? "true" : "false");
}

static void write_json_node(tree_writer *state, int32_t node)
{
    rtree_buffer *out = &state->out;
    const rt_node_estimates *nodes = &state->tree->nodes;
    if (node < state->structure->split_count)
        write_json_split(state, node);
    else
        rt_buffer_append_format(out, "\"leaf\": %d", node - state->structure->split_count);
    if (rt_is_policy_tree(state->tree))
        rt_buffer_append_format(out, ", \"action\": %d", rt_get_node_action(state->tree, node));
    rt_buffer_append_format(out, ", \"count\": %d, \"weight\": ", nodes->row_counts[node]);
    write_json_number(out, nodes->weight[node]);
    write_json_array(out, "estimate", nodes->estimate + node * nodes->output_count,
                     nodes->output_count);
    write_json_array(out, "std_error", nodes->std_error + node * nodes->output_count,
                     nodes->output_count);
    if (nodes->variance)
        write_json_array(out, "variance", nodes->variance + node * nodes->output_count,
                         nodes->output_count);
}

static void write_json_feature(rtree_buffer *out, const rt_feature_info *feature)
{
    static const char *const kind_names[] = {[RTREE_COLUMN_ORDERED] = "ordered",
                                             [RTREE_COLUMN_DATETIME] = "datetime",
                                             [RTREE_COLUMN_DURATION] = "duration"};
    int32_t level_count = rt_feature_count_levels(feature);
    rt_buffer_append_string(out, "{\"name\": ");
    write_json_string(out, feature->name);
    rt_buffer_append_format(out, ", \"levels\": %d", level_count);
    for (int32_t level = 0; feature->level_names && level < level_count; level++) {
        rt_buffer_append_string(out, level > 0 ? ", " : ", \"level_names\": [");
        write_json_string(out, feature->level_names[level]);
        rt_buffer_append_string(out, level + 1 == level_count ? "]" : "");
    }
    if (feature->kind > RTREE_COLUMN_CATEGORICAL)
        rt_buffer_append_format(out, ", \"kind\": \"%s\"", kind_names[feature->kind]);
    rt_buffer_append_string(out, "}");
}

static void write_json(tree_writer *state)
{
    const rtree_tree *tree = state->tree;
    rtree_buffer *out = &state->out;
    rt_buffer_append_format(out, "{\"score\": \"%s\", \"honest\": %s,\n \"outputs\": [",
                            tree->score.type->name, tree->honest ? "true" : "false");
    for (int64_t k = 0; k < tree->nodes.output_count; k++) {
        state->unescaped.size = 0;
        rt_tree_append_output_name(tree, k, &state->unescaped);
        rt_buffer_append(&state->unescaped, "", 1);
        rt_buffer_append_string(out, k > 0 ? ", " : "");
        if (!state->unescaped.failed)
            write_quoted(out, state->unescaped.bytes);
    }
    rt_buffer_append_string(out, "],\n \"columns\": [");
    for (int64_t j = 0; j < tree->schema.feature_count; j++) {
        rt_buffer_append_string(out, j > 0 ? ",\n  " : "\n  ");
        write_json_feature(out, &tree->schema.features[j]);
    }
    rt_buffer_append_string(out, "],\n \"nodes\": [");
    for (int32_t node = 0; node < tree->nodes.node_count; node++) {
        rt_buffer_append_string(out, node > 0 ? ",\n  {" : "\n  {");
        write_json_node(state, node);
        rt_buffer_append_string(out, "}");
    }
    rt_buffer_append_string(out, "]}\n");
}

rtree_status rtree_tree_export(const rtree_tree *tree, const char *format,
                               const rtree_options *options, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    (void)options;
    RT_REQUIRE(tree);
    RT_REQUIRE(format);
    tree_writer state = {.tree = tree, .structure = &tree->assignment.structure};
    rt_arena arena = {};
    if (strcmp(format, "rules") == 0) {
        const int32_t *parent = rt_find_node_parents(state.structure, &arena);
        if (parent)
            write_rules(&state, parent);
    } else if (strcmp(format, "dot") == 0) {
        write_dot(&state);
    } else if (strcmp(format, "json") == 0) {
        write_json(&state);
    } else {
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "format must be rules, dot or json, got \"%.40s\"", format);
    }
    state.out.failed |= arena.failed || state.unescaped.failed;
    rt_arena_free(&arena);
    rt_buffer_clear(&state.unescaped);
    return rt_buffer_transfer(&state.out, out, err);
}
