/* Conversion of R values to the library's arguments. The R code has validated the user's input. */
#include <math.h>
#include <string.h>

#include "call.h"

/* Runs a library function whose last parameter is the error, and signals its failure. */
#define RUN_CHECKED(function, ...) \
    (call->status = function(__VA_ARGS__, &call->error), check_status(call))

SEXP get_argument(const call_context *call, int index)
{
    if (index >= Rf_length(call->arguments))
        Rf_error("argument %d is missing", index + 1);
    return VECTOR_ELT(call->arguments, index);
}

static bool is_int64(double value)
{
    return value == trunc(value) && fabs(value) < 0x1p63;
}

int64_t get_integer(const call_context *call, int index)
{
    double value = Rf_asReal(get_argument(call, index));
    if (!is_int64(value))
        Rf_error("argument %d must be an integer, got %g", index + 1, value);
    return (int64_t)value;
}

static const char *get_string_element(SEXP strings, R_xlen_t index)
{
    return Rf_translateCharUTF8(STRING_ELT(strings, index));
}

const char *get_text(const call_context *call, int index)
{
    return get_string_element(get_argument(call, index), 0);
}

/* R frees the array when the call returns. */
static const char *const *get_strings(SEXP strings)
{
    const char **texts = (const char **)R_alloc((size_t)XLENGTH(strings), sizeof *texts);
    for (R_xlen_t i = 0; i < XLENGTH(strings); i++)
        texts[i] = get_string_element(strings, i);
    return texts;
}

const double *get_vector(const call_context *call, int index)
{
    SEXP values = get_argument(call, index);
    return Rf_isNull(values) ? nullptr : REAL_RO(values);
}

static SEXP get_list_element(SEXP list, const char *name)
{
    SEXP names = Rf_getAttrib(list, R_NamesSymbol);
    for (R_xlen_t i = 0; i < Rf_xlength(names); i++)
        if (strcmp(CHAR(STRING_ELT(names, i)), name) == 0)
            return VECTOR_ELT(list, i);
    return R_NilValue;
}

/* A vector is one column. */
static rtree_matrix view_dense_matrix(SEXP values)
{
    int64_t row_count = Rf_nrows(values);
    return (rtree_matrix){REAL_RO(values), row_count,    Rf_ncols(values), 1,
                          row_count,       RTREE_FLOAT64};
}

static SEXP get_s4_slot(SEXP object, const char *name)
{
    return R_do_slot(object, Rf_install(name));
}

/* `values` is a dgCMatrix or a dgRMatrix. The library validates the offsets and indices. */
static rtree_matrix view_sparse_matrix(SEXP values, rtree_sparse *sparse)
{
    bool is_csr = R_has_slot(values, Rf_install("j"));
    SEXP entries = get_s4_slot(values, "x"), indices = get_s4_slot(values, is_csr ? "j" : "i"),
         offsets = get_s4_slot(values, "p"), shape = get_s4_slot(values, "Dim");
    if (XLENGTH(shape) != 2 || XLENGTH(indices) != XLENGTH(entries) ||
        XLENGTH(offsets) != (R_xlen_t)INTEGER_RO(shape)[!is_csr] + 1)
        Rf_error("the slots of a sparse matrix have inconsistent lengths; see validObject()");
    *sparse = (rtree_sparse){REAL_RO(entries), INTEGER_RO(indices), INTEGER_RO(offsets),
                             XLENGTH(entries), RTREE_FLOAT64,       RTREE_INT32};
    return (rtree_matrix){.values = sparse,
                          .rows = INTEGER_RO(shape)[0],
                          .cols = INTEGER_RO(shape)[1],
                          .type = is_csr ? RTREE_CSR : RTREE_CSC};
}

static const rtree_matrix *view_matrix(SEXP values, argument_slot *slot)
{
    slot->matrix =
        Rf_isS4(values) ? view_sparse_matrix(values, &slot->sparse) : view_dense_matrix(values);
    return &slot->matrix;
}

const rtree_matrix *get_matrix(call_context *call, int index)
{
    SEXP values = get_argument(call, index);
    return Rf_isNull(values) ? nullptr : view_matrix(values, &call->slots[index]);
}

static void set_schema(call_context *call, rtree_data *data, SEXP schema)
{
    SEXP names = get_list_element(schema, "names"), levels = get_list_element(schema, "levels"),
         kinds = get_list_element(schema, "kinds");
    for (R_xlen_t column = 0; column < Rf_xlength(names); column++)
        RUN_CHECKED(rtree_data_set_column_name, data, column, get_string_element(names, column));
    for (R_xlen_t column = 0; column < Rf_xlength(kinds); column++) {
        SEXP level_names = VECTOR_ELT(levels, column);
        if (!Rf_isNull(level_names))
            RUN_CHECKED(rtree_data_set_levels, data, column, get_strings(level_names),
                        XLENGTH(level_names));
        if (INTEGER_RO(kinds)[column] > RTREE_COLUMN_CATEGORICAL)
            RUN_CHECKED(rtree_data_set_column_kind, data, column, INTEGER_RO(kinds)[column]);
    }
}

/* The attributes "column_names", and "labels" with "label_type", are optional. */
static void set_role(call_context *call, rtree_data *data, const char *role, SEXP values)
{
    rtree_matrix matrix = view_dense_matrix(values);
    RUN_CHECKED(rtree_data_set, data, role, &matrix);
    SEXP names = Rf_getAttrib(values, Rf_install("column_names"));
    if (!Rf_isNull(names))
        RUN_CHECKED(rtree_data_set_role_names, data, role, get_strings(names), XLENGTH(names));
    SEXP labels = Rf_getAttrib(values, Rf_install("labels"));
    if (!Rf_isNull(labels))
        RUN_CHECKED(rtree_data_set_role_labels, data, role, get_strings(labels), XLENGTH(labels),
                    Rf_asInteger(Rf_getAttrib(values, Rf_install("label_type"))));
}

/* The argument is a list of x, schema and roles. */
const rtree_data *get_data(call_context *call, int index)
{
    SEXP source = get_argument(call, index);
    if (Rf_isNull(source))
        return nullptr;
    argument_slot *slot = &call->slots[index];
    slot->type = SLOT_DATA;
    RUN_CHECKED(rtree_data_create, view_matrix(get_list_element(source, "x"), slot), &slot->data);
    set_schema(call, slot->data, get_list_element(source, "schema"));
    SEXP roles = get_list_element(source, "roles");
    for (R_xlen_t i = 0; i < Rf_xlength(roles); i++)
        set_role(call, slot->data, get_string_element(Rf_getAttrib(roles, R_NamesSymbol), i),
                 VECTOR_ELT(roles, i));
    return slot->data;
}

static void set_option(call_context *call, rtree_options *options, const char *key, SEXP value)
{
    if (Rf_isFunction(value))
        call->progress_function = value;
    else if (Rf_isString(value))
        RUN_CHECKED(rtree_options_set_string, options, key, get_string_element(value, 0));
    else if (XLENGTH(value) != 1)
        RUN_CHECKED(rtree_options_set_doubles, options, key, REAL_RO(value), XLENGTH(value));
    else if (is_int64(REAL_RO(value)[0]))
        RUN_CHECKED(rtree_options_set_int, options, key, (int64_t)REAL_RO(value)[0]);
    else
        RUN_CHECKED(rtree_options_set_double, options, key, REAL_RO(value)[0]);
}

/* The argument is a named list of strings, double vectors and at most one progress function. */
const rtree_options *get_options(call_context *call, int index)
{
    SEXP source = get_argument(call, index);
    argument_slot *slot = &call->slots[index];
    slot->type = SLOT_OPTIONS;
    RUN_CHECKED(rtree_options_create, &slot->options);
    RUN_CHECKED(rtree_options_set_progress, slot->options, report_progress, call);
    for (R_xlen_t i = 0; i < Rf_xlength(source); i++)
        set_option(call, slot->options, get_string_element(Rf_getAttrib(source, R_NamesSymbol), i),
                   VECTOR_ELT(source, i));
    return slot->options;
}

const void *get_model(call_context *call, int index, slot_type type)
{
    SEXP model = get_argument(call, index);
    return Rf_isNull(model) ? nullptr : get_model_handle(call, model, type);
}

const rtree_forest *const *get_forests(call_context *call, int index)
{
    SEXP models = get_argument(call, index);
    const rtree_forest **forests =
        (const rtree_forest **)R_alloc((size_t)XLENGTH(models), sizeof *forests);
    for (R_xlen_t i = 0; i < XLENGTH(models); i++)
        forests[i] = get_model_handle(call, VECTOR_ELT(models, i), SLOT_FOREST);
    return forests;
}
