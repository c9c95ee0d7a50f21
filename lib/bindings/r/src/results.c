/* Conversion of the library's results to R values. */
#include <limits.h>
#include <string.h>

#include "call.h"

void *allocate_array_output(call_context *call, int index, SEXPTYPE type)
{
    if (Rf_isNull(get_argument(call, index)))
        return nullptr;
    SEXP array = Rf_allocVector(type, get_integer(call, index));
    SET_VECTOR_ELT(call->results, index, array);
    return type == REALSXP ? (void *)REAL(array) : INTEGER(array);
}

argument_slot *get_output_slot(call_context *call, int index, slot_type type)
{
    if (Rf_isNull(get_argument(call, index)))
        return nullptr;
    call->slots[index].type = type;
    return &call->slots[index];
}

SEXP convert_integer(int64_t value)
{
    return Rf_ScalarReal((double)value);
}

static SEXP make_string_element(const char *text)
{
    return text ? Rf_mkCharCE(text, CE_UTF8) : NA_STRING;
}

SEXP convert_text(const char *text)
{
    return Rf_ScalarString(make_string_element(text));
}

static SEXP convert_vector(const double *values, int64_t count)
{
    SEXP result = Rf_allocVector(REALSXP, count);
    if (count > 0)
        memcpy(REAL(result), values, (size_t)count * sizeof *values);
    return result;
}

/* `matrix` is dense and of RTREE_FLOAT64, with at most 2^29 rows. */
static SEXP convert_matrix(const rtree_matrix *matrix)
{
    SEXP result = Rf_allocMatrix(REALSXP, (int)matrix->rows, (int)matrix->cols);
    const double *source = matrix->values;
    double *destination = REAL(result);
    for (int64_t column = 0; column < matrix->cols; column++)
        for (int64_t row = 0; row < matrix->rows; row++)
            *destination++ = source[row * matrix->row_stride + column * matrix->col_stride];
    return result;
}

/* Adds a vector to a protected `list`, which then protects it. */
static SEXP allocate_element(SEXP list, R_xlen_t index, SEXPTYPE type, R_xlen_t length)
{
    return SET_VECTOR_ELT(list, index, Rf_allocVector(type, length));
}

static SEXP convert_table(const rtree_table *table)
{
    int64_t row_count = rtree_table_rows(table), column_count = rtree_table_columns(table);
    SEXP result = PROTECT(convert_matrix(&(rtree_matrix){
        rtree_table_values(table), row_count, column_count, column_count, 1, RTREE_FLOAT64}));
    SEXP dimnames = PROTECT(Rf_allocVector(VECSXP, 2));
    if (rtree_table_row_name(table, 0)) {
        SEXP row_names = allocate_element(dimnames, 0, STRSXP, row_count);
        for (int64_t row = 0; row < row_count; row++)
            SET_STRING_ELT(row_names, row, make_string_element(rtree_table_row_name(table, row)));
    }
    SEXP column_names = allocate_element(dimnames, 1, STRSXP, column_count);
    for (int64_t column = 0; column < column_count; column++)
        SET_STRING_ELT(column_names, column,
                       make_string_element(rtree_table_column_name(table, column)));
    Rf_setAttrib(result, R_DimNamesSymbol, dimnames);
    UNPROTECT(2);
    return result;
}

/* Returns the slots of a dgCMatrix: the library's rows are transposed by a counting sort. */
static SEXP convert_weights(const rtree_weights *weights)
{
    int64_t row_count = rtree_weights_rows(weights), column_count = rtree_weights_columns(weights);
    const int64_t *row_offsets = rtree_weights_offsets(weights);
    const int32_t *columns = rtree_weights_indices(weights);
    const double *values = rtree_weights_values(weights);
    int64_t entry_count = row_offsets[row_count];
    if (entry_count > INT_MAX)
        Rf_error("the weights have %.0f entries, but a dgCMatrix holds at most %d; pass fewer rows",
                 (double)entry_count, INT_MAX);
    SEXP result = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"Dim", "p", "i", "x", ""}));
    int *shape = INTEGER(allocate_element(result, 0, INTSXP, 2)),
        *offsets = INTEGER(allocate_element(result, 1, INTSXP, column_count + 1)),
        *rows = INTEGER(allocate_element(result, 2, INTSXP, entry_count));
    double *entries = REAL(allocate_element(result, 3, REALSXP, entry_count));
    shape[0] = (int)row_count;
    shape[1] = (int)column_count;
    memset(offsets, 0, (size_t)(column_count + 1) * sizeof *offsets);
    for (int64_t k = 0; k < entry_count; k++)
        offsets[columns[k]]++;
    for (int64_t column = 1; column <= column_count; column++)
        offsets[column] += offsets[column - 1];
    for (int64_t row = row_count - 1; row >= 0; row--)
        for (int64_t k = row_offsets[row]; k < row_offsets[row + 1]; k++) {
            int index = --offsets[columns[k]];
            rows[index] = (int)row;
            entries[index] = values[k];
        }
    UNPROTECT(1);
    return result;
}

static SEXP convert_option(const rtree_options *options, const char *key, const char *type)
{
    int64_t integer = 0;
    double number = 0;
    const char *text = nullptr;
    const double *values = nullptr;
    if (strcmp(type, "int") == 0 && !rtree_options_get_int(options, key, &integer, nullptr))
        return convert_integer(integer);
    if (strcmp(type, "double") == 0 && !rtree_options_get_double(options, key, &number, nullptr))
        return Rf_ScalarReal(number);
    if (strcmp(type, "string") == 0 && !rtree_options_get_string(options, key, &text, nullptr))
        return convert_text(text);
    return rtree_options_get_doubles(options, key, &values, &integer, nullptr)
               ? R_NilValue
               : convert_vector(values, integer);
}

/* Returns a list with every key, which is NULL where the key is not set. */
SEXP convert_options(const rtree_options *options)
{
    SEXP result = PROTECT(Rf_allocVector(VECSXP, rtree_key_count()));
    SEXP keys = PROTECT(Rf_allocVector(STRSXP, rtree_key_count()));
    for (int64_t i = 0; i < rtree_key_count(); i++) {
        const char *key = rtree_key_describe(i, "name");
        SET_STRING_ELT(keys, i, make_string_element(key));
        if (rtree_options_is_set(options, key))
            SET_VECTOR_ELT(result, i, convert_option(options, key, rtree_key_describe(i, "type")));
    }
    Rf_setAttrib(result, R_NamesSymbol, keys);
    UNPROTECT(2);
    return result;
}

SEXP convert_schema(const rtree_schema *schema)
{
    int64_t column_count = rtree_schema_columns(schema),
            label_count = rtree_schema_get_label_count(schema, "treatment");
    SEXP result =
        PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"names", "levels", "kinds", "arms", ""}));
    SEXP names = allocate_element(result, 0, STRSXP, column_count),
         levels = allocate_element(result, 1, VECSXP, column_count),
         kinds = allocate_element(result, 2, INTSXP, column_count),
         arms = allocate_element(result, 3, STRSXP, label_count);
    for (int64_t column = 0; column < column_count; column++) {
        SET_STRING_ELT(names, column,
                       make_string_element(rtree_schema_column_name(schema, column)));
        INTEGER(kinds)[column] = rtree_schema_get_column_kind(schema, column);
        int64_t level_count = rtree_schema_levels(schema, column);
        if (level_count > 0)
            allocate_element(levels, column, STRSXP, level_count);
        for (int64_t level = 0; level < level_count; level++)
            SET_STRING_ELT(VECTOR_ELT(levels, column), level,
                           make_string_element(rtree_schema_level_name(schema, column, level)));
    }
    for (int64_t code = 0; code < label_count; code++)
        SET_STRING_ELT(arms, code,
                       make_string_element(rtree_schema_get_label(schema, "treatment", code)));
    UNPROTECT(1);
    return result;
}

static SEXP convert_slot(argument_slot *slot)
{
    switch (slot->type) {
    case SLOT_TABLE:
        return convert_table(slot->table);
    case SLOT_TEXT:
        return convert_text(rtree_buffer_bytes(slot->text));
    case SLOT_WEIGHTS:
        return convert_weights(slot->weights);
    case SLOT_INTEGER:
        return convert_integer(slot->integer);
    case SLOT_BORROWED_MATRIX:
        return convert_matrix(&slot->matrix);
    case SLOT_BORROWED_VECTOR:
        return convert_vector(slot->vector, slot->integer);
    default:
        return adopt_model(slot);
    }
}

void convert_outputs(call_context *call)
{
    for (int i = 0; i < MAX_ARGUMENT_COUNT; i++)
        if (call->slots[i].type >= SLOT_FOREST)
            SET_VECTOR_ELT(call->results, i, convert_slot(&call->slots[i]));
}

void free_slots(call_context *call)
{
    for (argument_slot *slot = call->slots; slot < call->slots + MAX_ARGUMENT_COUNT; slot++)
        if (slot->type == SLOT_DATA)
            rtree_data_free(slot->data);
        else if (slot->type == SLOT_OPTIONS)
            rtree_options_free(slot->options);
        else if (slot->type == SLOT_TABLE)
            rtree_table_free(slot->table);
        else if (slot->type == SLOT_TEXT)
            rtree_buffer_free(slot->text);
        else if (slot->type == SLOT_WEIGHTS)
            rtree_weights_free(slot->weights);
        else
            free_model(slot->type, slot->handle);
}
