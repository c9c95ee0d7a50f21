#include "data/data.h"

#include <float.h>

#include "base/sort.h"
#include "data/nonzeros.h"
#include "math/random.h"

enum domain : uint8_t { FINITE, NON_NEGATIVE, POSITIVE, BINARY };

static const struct {
    const char *name;
    enum domain domain;
    bool has_one_column;
} role_table[RT_ROLE_COUNT] = {
    [RT_ROLE_OUTCOME] = {"outcome", FINITE, false},
    [RT_ROLE_TREATMENT] = {"treatment", FINITE, false},
    [RT_ROLE_INSTRUMENT] = {"instrument", FINITE, false},
    [RT_ROLE_WEIGHT] = {"weight", NON_NEGATIVE, true},
    [RT_ROLE_CLUSTER] = {"cluster", FINITE, true},
    [RT_ROLE_EXPOSURE] = {"exposure", POSITIVE, true},
    [RT_ROLE_EVENT] = {"event", BINARY, true},
    [RT_ROLE_OUTCOME_FIT] = {"outcome_fit", FINITE, false},
    [RT_ROLE_TREATMENT_FIT] = {"treatment_fit", FINITE, false},
    [RT_ROLE_INSTRUMENT_FIT] = {"instrument_fit", FINITE, false},
    [RT_ROLE_PSEUDO_OUTCOME] = {"pseudo_outcome", FINITE, true},
    [RT_ROLE_EFFECT_FIT] = {"effect_fit", FINITE, false},
    [RT_ROLE_COMPLIANCE_FIT] = {"compliance_fit", FINITE, true},
    [RT_ROLE_DEBIASING_WEIGHT] = {"debiasing_weight", FINITE, false},
    [RT_ROLE_SUBSET] = {"subset", BINARY, true},
};

const char *rt_role_get_name(rt_role_id role)
{
    return role_table[role].name;
}

rtree_status rt_role_find(const char *name, rt_role_id *role, rtree_error *err)
{
    if (!name)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "role is NULL");
    for (*role = 0; *role < RT_ROLE_COUNT; ++*role)
        if (strcmp(name, role_table[*role].name) == 0)
            return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                        "unknown role \"%.63s\"; expected one such as outcome, treatment or weight",
                        name);
}

rtree_status rtree_data_create(const rtree_matrix *x, rtree_data **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(rt_matrix_check(x, "x", err));
    if (x->rows == 0)
        return rt_set_error(err, RTREE_INVALID_DATA, "x has 0 rows");
    rt_arena arena = {};
    rtree_data *data = RT_NEW(&arena, rtree_data, 1);
    rt_feature_info *columns = RT_NEW_ZERO(&arena, rt_feature_info, x->cols);
    rtree_matrix features = *x;
    if (rt_matrix_is_sparse(x))
        features.values = RT_NEW_COPY(&arena, rtree_sparse, x->values, 1);
    if (arena.failed) {
        rt_arena_free(&arena);
        return rt_set_out_of_memory(err);
    }
    for (int64_t j = 0; j < x->cols; j++)
        columns[j].kind = RTREE_COLUMN_NUMERIC;
    *data = (rtree_data){
        .x = features, .schema = {.feature_count = x->cols, .features = columns}, .arena = arena};
    *out = data;
    return RTREE_OK;
}

/* Returns the index of the first value outside `domain`, or `count`. */
static int64_t find_first_invalid(const double *values, int64_t count, enum domain domain)
{
    static const double domain_min[] = {
        [FINITE] = -DBL_MAX, [NON_NEGATIVE] = 0, [POSITIVE] = DBL_TRUE_MIN, [BINARY] = 0};
    double min_value = domain_min[domain];
    int64_t i = 0;
    if (domain == BINARY)
        while (i < count && values[i] * (values[i] - 1) == 0)
            i++;
    else
        while (i < count && values[i] >= min_value && values[i] <= DBL_MAX)
            i++;
    return i;
}

[[nodiscard]] static rtree_status check_values(rt_role_id role, const double *values, int64_t rows,
                                               int64_t columns, rtree_error *err)
{
    static const char *const violations[] = {
        [NON_NEGATIVE] = "negative", [POSITIVE] = "not positive", [BINARY] = "neither 0 nor 1"};
    enum domain domain = role_table[role].domain;
    int64_t index = find_first_invalid(values, rows * columns, domain);
    if (index < rows * columns) {
        const char *violation = isnan(values[index])   ? "NaN"
                                : isinf(values[index]) ? "infinite"
                                                       : violations[domain];
        return rt_set_error(err, RTREE_INVALID_DATA, "%s in row %" PRId64 " is %s (%g)",
                            role_table[role].name, index / columns, violation, values[index]);
    }
    for (int64_t row = 0; row < rows; row++)
        if (role != RT_ROLE_WEIGHT || values[row] > 0)
            return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA, "weight is 0 in every row");
}

[[nodiscard]] static rtree_status check_shape(rt_role_id role, const rtree_matrix *values,
                                              int64_t rows, rtree_error *err)
{
    const char *name = role_table[role].name;
    RT_TRY(rt_matrix_check(values, name, err));
    if (values->rows != rows)
        return rt_set_error(err, RTREE_INVALID_DATA, "%s has %" PRId64 " rows, but x has %" PRId64,
                            name, values->rows, rows);
    if (role_table[role].has_one_column && values->cols != 1)
        return rt_set_error(err, RTREE_INVALID_DATA, "%s has %" PRId64 " columns, but must have 1",
                            name, values->cols);
    return RTREE_OK;
}

rtree_status rtree_data_set(rtree_data *data, const char *role, const rtree_matrix *values,
                            rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(data);
    rt_role_id id = 0;
    RT_TRY(rt_role_find(role, &id, err));
    rt_arena arena = {};
    rt_role stored = {};
    if (values) {
        RT_TRY(check_shape(id, values, data->x.rows, err));
        double *copy = RT_NEW(&arena, double, values->rows * values->cols);
        if (!copy)
            return rt_set_out_of_memory(err);
        rt_matrix_copy_rows(values, 0, values->rows, copy);
        rtree_status status = check_values(id, copy, values->rows, values->cols, err);
        if (status != RTREE_OK) {
            rt_arena_free(&arena);
            return status;
        }
        stored = (rt_role){copy, values->cols};
    }
    rt_arena_free(&data->role_arenas[id]);
    data->role_arenas[id] = arena;
    data->roles[id] = stored;
    if (id < RT_NAMED_ROLE_COUNT)
        data->schema.roles[id] = (rt_role_info){};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_feature_index(const rtree_data *data, int64_t column,
                                                      rtree_error *err)
{
    RT_REQUIRE(data);
    if (column < 0 || column >= data->x.cols)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "column is %" PRId64 ", but x has %" PRId64 " columns", column,
                            data->x.cols);
    return RTREE_OK;
}

/* Stores `info`, whose new strings are allocated in `text`, unless an allocation failed. */
[[nodiscard]] static rtree_status set_feature_info(rtree_data *data, int64_t column,
                                                   rt_feature_info info, rt_arena *text,
                                                   rtree_error *err)
{
    if (text->failed) {
        rt_arena_free(text);
        return rt_set_out_of_memory(err);
    }
    rt_arena_adopt(&data->arena, text);
    data->schema.features[column] = info;
    return RTREE_OK;
}

rtree_status rtree_data_set_column_name(rtree_data *data, int64_t column, const char *name,
                                        rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_feature_index(data, column, err));
    RT_REQUIRE(name);
    rt_arena text = {};
    rt_feature_info info = data->schema.features[column];
    info.name = rt_alloc_string(&text, name);
    return set_feature_info(data, column, info, &text, err);
}

rtree_status rtree_data_set_levels(rtree_data *data, int64_t column, const char *const *names,
                                   int64_t count, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_feature_index(data, column, err));
    if (count < 1 || count > RT_MAX_LEVELS)
        return rt_set_error(err, count < 1 ? RTREE_INVALID_ARGUMENT : RTREE_LIMIT_EXCEEDED,
                            "column %s has %" PRId64 " levels, but must have 1 to %d",
                            rt_schema_identify_feature(&data->schema, column).text, count,
                            RT_MAX_LEVELS);
    for (int64_t level = 0; names && level < count; level++)
        RT_REQUIRE(names[level]);
    rt_arena text = {};
    rt_feature_info info = {.name = data->schema.features[column].name,
                            .level_names = rt_names_copy(names, count, &text)};
    rt_feature_set_kind(&info, RTREE_COLUMN_CATEGORICAL, (int32_t)count);
    return set_feature_info(data, column, info, &text, err);
}

rtree_status rtree_data_set_column_kind(rtree_data *data, int64_t column, rtree_column_kind kind,
                                        rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_feature_index(data, column, err));
    if (kind < RTREE_COLUMN_UNKNOWN || kind > RTREE_COLUMN_DURATION)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "kind is %d, but must be an RTREE_COLUMN_ constant", kind);
    rt_feature_info *feature = &data->schema.features[column];
    int32_t level_count = rt_feature_count_levels(feature);
    if (rt_column_kind_has_levels(kind) != (level_count > 0))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            level_count > 0
                                ? "column %s has levels, so its kind must be categorical or ordered"
                                : "column %s has no levels: call rtree_data_set_levels before "
                                  "making it categorical or ordered",
                            rt_schema_identify_feature(&data->schema, column).text);
    rt_feature_set_kind(feature, kind, level_count);
    return RTREE_OK;
}

void rtree_data_free(rtree_data *data)
{
    if (!data)
        return;
    for (int role = 0; role < RT_ROLE_COUNT; role++)
        rt_arena_free(&data->role_arenas[role]);
    rt_arena_free(&data->arena);
}

rtree_status rt_data_require(const rtree_data *data, rt_role_id role, const char *required_by,
                             rtree_error *err)
{
    if (data->roles[role].values)
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA, "%s needs the role \"%s\", which is not set",
                        required_by, role_table[role].name);
}

static bool is_valid_feature_value(const rt_feature_info *feature, double value)
{
    int32_t levels = rt_feature_count_levels(feature);
    return !isinf(value) && (levels == 0 || isnan(value) ||
                             (value >= 0 && value < levels && value == (int32_t)value));
}

[[nodiscard]] static rtree_status refuse_feature_value(const rtree_data *data, int64_t row,
                                                       int64_t column, rtree_error *err)
{
    double value = rt_matrix_get(&data->x, row, column);
    if (isinf(value))
        return rt_set_error(err, RTREE_INVALID_DATA, "x in row %" PRId64 ", column %s is infinite",
                            row, rt_schema_identify_feature(&data->schema, column).text);
    return rt_set_error(err, RTREE_INVALID_DATA,
                        "x in row %" PRId64
                        ", column %s is %g, but the column's level codes are 0 to %d",
                        row, rt_schema_identify_feature(&data->schema, column).text, value,
                        rt_feature_count_levels(&data->schema.features[column]) - 1);
}

rtree_status rt_data_check_features(const rtree_data *data, rtree_error *err)
{
    const rtree_matrix x = data->x;
    const rt_feature_info *features = data->schema.features;
    if (rt_matrix_is_sparse(&x)) {
        for (rt_nonzero_iterator element = {.matrix = &data->x}; rt_find_next_nonzero(&element);)
            if (!is_valid_feature_value(&features[element.column], element.value))
                return refuse_feature_value(data, element.row, element.column, err);
        return RTREE_OK;
    }
    for (int64_t row = 0; row < x.rows; row++)
        for (int64_t column = 0; column < x.cols; column++)
            if (!is_valid_feature_value(&features[column], rt_matrix_get(&x, row, column)))
                return refuse_feature_value(data, row, column, err);
    return RTREE_OK;
}

static uint64_t hash_element(uint64_t seed, int64_t index, double value)
{
    return rt_mix_bits((seed + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15U) ^
                       rt_get_sort_key(value));
}

/* A sum of terms that each depend on one value and its position, so that the CPU can pipeline them.
 */
static uint64_t hash_matrix(uint64_t hash, const rtree_matrix *source, bool skips_zeros)
{
    const rtree_matrix matrix = *source;
    uint64_t sum = 0;
    if (skips_zeros && rt_matrix_is_sparse(source))
        for (rt_nonzero_iterator element = {.matrix = source}; rt_find_next_nonzero(&element);)
            sum += hash_element(hash, element.row * matrix.cols + element.column, element.value);
    else
        for (int64_t row = 0; row < matrix.rows; row++)
            for (int64_t column = 0; column < matrix.cols; column++) {
                double value = rt_matrix_get(&matrix, row, column);
                uint64_t mask = skips_zeros ? 0 - (uint64_t)(value != 0) : UINT64_MAX;
                sum += hash_element(hash, row * matrix.cols + column, value) & mask;
            }
    return rt_hash(rt_hash(hash, (uint64_t)matrix.cols), sum);
}

uint64_t rt_data_compute_fingerprint(const rtree_data *data, bool is_paired)
{
    uint64_t hash = hash_matrix((uint64_t)data->x.rows, &data->x,
                                is_paired && data->x.cols >= RT_MIN_SPARSE_COLUMN_COUNT);
    for (int id = 0; id < RT_ROLE_OUTCOME_FIT; id++) {
        rt_role role = data->roles[id];
        rtree_matrix values = rt_matrix_wrap(role.values, data->x.rows, role.column_count);
        hash = hash_matrix(hash, &values, false);
    }
    return hash;
}
