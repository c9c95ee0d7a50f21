/** @file
 * rtree: regression trees, honest generalized random forests and kernel estimators.
 *
 * This header is the API reference. Rules that hold for every call:
 *
 * - A function that can fail returns a status and, if `err` is not NULL, writes the cause there.
 *   On failure no handle is created (`*out` is NULL) and nothing needs freeing. On success the
 * message is empty, or is a warning such as why some rows are NaN.
 * - `options` may be NULL, for the defaults. A call ignores the keys that do not concern it.
 * - Results are row-major. `capacity` counts the elements that each result buffer can hold.
 * - A result that is undefined at a point is NaN, with a reason (RTREE_REASON_*).
 * - Rows, columns, levels and trees are numbered from 0. Text is UTF-8.
 * - A fitted model is immutable, owns all that it needs, and may be used from many threads at once.
 *   Every `_free` accepts NULL.
 * - The library never prints or aborts, has no mutable global state, and leaves no thread running.
 * - Results do not depend on the caller's floating-point environment, which a call leaves
 * unchanged.
 */
#ifndef RTREE_RTREE_H
#define RTREE_RTREE_H

#include <stdint.h>

#if defined(RTREE_BUILDING_STATIC)
#define RTREE_API /* hidden, so that a shared library that links librtree.a does not export it */
#elif defined(_WIN32) && defined(RTREE_BUILDING_SHARED)
#define RTREE_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define RTREE_API __attribute__((visibility("default")))
#else
#define RTREE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Version, statuses and reasons ----------------------------------------------------------- */

/**
 * Returns the version of the loaded library, such as "1.0.0". The string is static.
 *
 * @since 1.0
 */
RTREE_API const char *rtree_version_string(void);

/**
 * Returns the version as major * 10000 + minor * 100 + patch.
 *
 * @since 1.0
 */
RTREE_API int64_t rtree_version_number(void);

/**
 * The vector code in use: "portable", "avx2", "avx512" or "neon". The environment variable
 * RTREE_SIMD caps the choice. Models do not depend on it. The string is static.
 *
 * @since 1.0
 */
RTREE_API const char *rtree_simd_name(void);

typedef int32_t rtree_status;
enum {
    RTREE_OK = 0,
    RTREE_INVALID_ARGUMENT = 1, /**< a NULL pointer, a short buffer, an index out of range */
    RTREE_INVALID_OPTION = 2,
    RTREE_INVALID_DATA = 3,
    RTREE_OUT_OF_MEMORY = 4,
    RTREE_CANCELLED = 5,
    RTREE_IO_ERROR = 6,
    RTREE_INVALID_MODEL = 7,  /**< a stored model is corrupt, newer, or of another kind */
    RTREE_UNSUPPORTED = 8,    /**< this model or score cannot give what was asked for */
    RTREE_LIMIT_EXCEEDED = 9, /**< past a stated limit, or past the option `max_memory` */
    RTREE_CALLBACK_FAILED = 10
};

/**
 * A short description of a status. The string is static.
 *
 * @param status An RTREE_* status.
 * @since 1.0
 */
RTREE_API const char *rtree_status_string(rtree_status status);

/** The message of one call. The caller owns it. */
typedef struct rtree_error {
    char message[256];
} rtree_error;

/** Why an estimate or a standard error is NaN at one point. */
typedef int32_t rtree_reason;
enum {
    RTREE_REASON_NONE = 0,
    RTREE_REASON_NEVER_OUT_OF_BAG = 1, /**< every tree drew this row */
    RTREE_REASON_NO_SUPPORT = 2,       /**< no training row has weight here */
    RTREE_REASON_NO_OVERLAP = 3,       /**< the treatment does not vary here */
    RTREE_REASON_WEAK_INSTRUMENT = 4,  /**< the instrument does not move the treatment here */
    RTREE_REASON_NOT_CONVERGED = 5,
    RTREE_REASON_NO_SOLUTION = 6,   /**< the score equation has no finite root here */
    RTREE_REASON_TOO_FEW_TREES = 7, /**< the estimate stands; its standard error is NaN */
    RTREE_REASON_TOO_FEW_ROWS = 8,  /**< the estimate stands; its standard error is NaN */
    RTREE_REASON_MISSING_COVARIATE = 9,
    RTREE_REASON_CALLBACK_FAILED = 10,
    /** The point is far from the rows that a kernel uses. The estimate extrapolates from them, and
     * its standard error is NaN. @since 1.1 */
    RTREE_REASON_EXTRAPOLATION = 11,
    /** The same rows selected a tree's splits and estimated its leaves. The estimate stands; its
     * standard error is NaN. @since 1.1 */
    RTREE_REASON_NOT_HONEST = 12
};

/**
 * A short description of a reason. The string is static.
 *
 * @param reason An RTREE_REASON_* value.
 * @since 1.0
 */
RTREE_API const char *rtree_reason_string(rtree_reason reason);

/* ---- Data ------------------------------------------------------------------------------------ */

enum { RTREE_FLOAT64 = 0, RTREE_FLOAT32 = 1 };

/** The types of a sparse matrix, and of its indices. @since 1.1 */
enum { RTREE_CSR = 16, RTREE_CSC = 17, RTREE_INT32 = 32, RTREE_INT64 = 33 };

/**
 * The arrays of a compressed sparse matrix. In RTREE_CSR, the entries of row i are those from
 * offsets[i] up to offsets[i + 1], and `indices` has their columns. In RTREE_CSC, rows and columns
 * change roles. Indices count from 0, and must increase strictly within a row (CSR) or column
 * (CSC). An element without an entry is 0, not missing; a missing value is an entry that is NaN.
 *
 * @since 1.1
 */
typedef struct rtree_sparse {
    const void *values;  /**< entry_count elements of value_type */
    const void *indices; /**< entry_count elements of index_type */
    const void *offsets; /**< rows + 1 (CSR) or cols + 1 (CSC) elements of index_type */
    int64_t entry_count; /**< no offset may exceed it */
    int64_t value_type;  /**< RTREE_FLOAT64 or RTREE_FLOAT32 */
    int64_t index_type;  /**< RTREE_INT32 or RTREE_INT64 */
} rtree_sparse;

/** A borrowed view. Element (i, j) is values[i * row_stride + j * col_stride]; strides count
 * elements, and may be zero or negative.
 *
 * Since 1.1, features and query points may be sparse: `type` is RTREE_CSR or RTREE_CSC, `values`
 * points to an rtree_sparse, and the strides are ignored. The results are those of the dense
 * matrix with the same elements. */
typedef struct rtree_matrix {
    const void *values;
    int64_t rows, cols, row_stride, col_stride;
    int64_t type; /**< RTREE_FLOAT64, RTREE_FLOAT32, RTREE_CSR or RTREE_CSC */
} rtree_matrix;

/** The feature matrix x, with the other columns of a data set attached by role. */
typedef struct rtree_data rtree_data;

/**
 * Creates a data handle. Borrows the values of `x`: they must stay valid and unchanged until the
 * data is freed. NaN is a missing value; a fit refuses an infinite one. At most 2^29 rows and 2^20
 * columns. Of a sparse `x`, it copies the rtree_sparse and borrows its three arrays.
 *
 * @param x The features: one row for each observation.
 * @param out Receives the result; free it with rtree_data_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_data_create(const rtree_matrix *x, rtree_data **out, rtree_error *err);

/**
 * Sets one role. Checks and copies `values`, which has one row for each row of x. NULL removes the
 * role.
 *
 *     "outcome", "treatment", "instrument"   finite, one or more columns
 *     "weight"      sample weights, >= 0. A row of weight 0 affects nothing.
 *     "cluster"     any finite numbers; rows with equal values are dependent
 *     "exposure"    > 0, for the Poisson score
 *     "event"       1 where the outcome is an observed time, 0 where it is censored
 *     "outcome_fit", "treatment_fit", "instrument_fit"
 *                   the caller's estimates of each given x, the nuisance estimates
 *     "pseudo_outcome"   the caller's censoring-corrected outcome, for the causal survival score
 *     "effect_fit", "compliance_fit", "debiasing_weight"
 *                   the caller's components of the doubly robust scores; see docs/effects.md
 *     "subset"      1 for the rows that a summary uses, 0 for the rest
 *
 * @param data The data handle.
 * @param role The name of the role.
 * @param values The role's values, or NULL.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_data_set(rtree_data *data, const char *role,
                                      const rtree_matrix *values, rtree_error *err);

/**
 * Names a column of x, for exports and tables. The text is copied.
 *
 * @param data The data handle.
 * @param column The index of the feature.
 * @param name The name.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_data_set_column_name(rtree_data *data, int64_t column,
                                                  const char *name, rtree_error *err);

/**
 * Makes a column unordered categorical: its values are the codes 0 to count - 1, or NaN. At most
 * 2^20 levels. `names` (copied) may be NULL. In prediction, a level that a split did not see in
 * training, and any other number, follows the larger child.
 *
 * @param data The data handle.
 * @param column The index of the feature.
 * @param names The name of each level, or NULL.
 * @param count The number of levels.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_data_set_levels(rtree_data *data, int64_t column,
                                             const char *const *names, int64_t count,
                                             rtree_error *err);

/** What the values of a feature mean. @since 1.1 */
typedef int32_t rtree_column_kind;
enum {
    RTREE_COLUMN_UNKNOWN = 0,     /**< a feature without levels in a model of format 1 */
    RTREE_COLUMN_NUMERIC = 1,     /**< the default */
    RTREE_COLUMN_CATEGORICAL = 2, /**< unordered level codes; set by rtree_data_set_levels */
    RTREE_COLUMN_ORDERED = 3,     /**< level codes that are split as numbers */
    RTREE_COLUMN_DATETIME = 4,    /**< seconds since 1970-01-01T00:00:00 UTC */
    RTREE_COLUMN_DURATION = 5     /**< seconds; also a time of day */
};

/**
 * Sets the kind of a feature, which the model stores, and which exports and tables use to print
 * its values. The categorical and ordered kinds require a previous call of rtree_data_set_levels;
 * the others require a feature without levels.
 *
 * @param data The data handle.
 * @param column The index of the feature.
 * @param kind The kind.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_set_column_kind(rtree_data *data, int64_t column,
                                                  rtree_column_kind kind, rtree_error *err);

/** The type that labels had before they became text, so that a binding can restore it. @since 1.1
 */
typedef int32_t rtree_label_type;
enum { RTREE_LABEL_TEXT = 0, RTREE_LABEL_NUMBER = 1, RTREE_LABEL_BOOLEAN = 2 };

/**
 * Labels the classes of an outcome, or the arms of a treatment or an instrument. The role must be
 * set, as one column of the codes 0 to count - 1; setting it again removes the labels. The model
 * stores them, and uses them in output names, tables and exports.
 *
 * @param data The data handle.
 * @param role "outcome", "treatment" or "instrument".
 * @param labels The label of each code. The text is copied.
 * @param count The number of labels.
 * @param type The original type of the labels.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_set_role_labels(rtree_data *data, const char *role,
                                                  const char *const *labels, int64_t count,
                                                  rtree_label_type type, rtree_error *err);

/**
 * Names the columns of a role. The role must be set; setting it again removes the names. The model
 * stores them, and uses them in the output names of a role with several columns.
 *
 * @param data The data handle.
 * @param role "outcome", "treatment" or "instrument".
 * @param names The name of each column. The text is copied.
 * @param count The number of names, which must equal the role's number of columns.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_set_role_names(rtree_data *data, const char *role,
                                                 const char *const *names, int64_t count,
                                                 rtree_error *err);

/**
 * Frees a data handle.
 *
 * @param data The data handle, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_data_free(rtree_data *data);

/** The columns that a model was fitted on. Borrowed from the model, as is its text. */
typedef struct rtree_schema rtree_schema;

/**
 * Returns the number of features.
 *
 * @param schema The schema.
 * @since 1.0
 */
RTREE_API int64_t rtree_schema_columns(const rtree_schema *schema);

/**
 * Returns a feature's name, or NULL if it has none.
 *
 * @param schema The schema.
 * @param column The index of the feature.
 * @since 1.0
 */
RTREE_API const char *rtree_schema_column_name(const rtree_schema *schema, int64_t column);

/**
 * Returns a feature's number of levels, or 0 if it is neither categorical nor ordered.
 *
 * @param schema The schema.
 * @param column The index of the feature.
 * @since 1.0
 */
RTREE_API int64_t rtree_schema_levels(const rtree_schema *schema, int64_t column);

/**
 * Returns a level's name, or NULL if it has none.
 *
 * @param schema The schema.
 * @param column The index of the feature.
 * @param level The level's code.
 * @since 1.0
 */
RTREE_API const char *rtree_schema_level_name(const rtree_schema *schema, int64_t column,
                                              int64_t level);

/**
 * Returns a feature's kind, or RTREE_COLUMN_UNKNOWN if there is no such feature.
 *
 * @param schema The schema.
 * @param column The index of the feature.
 * @since 1.1
 */
RTREE_API rtree_column_kind rtree_schema_get_column_kind(const rtree_schema *schema,
                                                         int64_t column);

/**
 * Returns a role's number of labels, or 0 if it has none.
 *
 * @param schema The schema.
 * @param role "outcome", "treatment" or "instrument".
 * @since 1.1
 */
RTREE_API int64_t rtree_schema_get_label_count(const rtree_schema *schema, const char *role);

/**
 * Returns the label of a class or an arm, or NULL if it has none.
 *
 * @param schema The schema.
 * @param role "outcome", "treatment" or "instrument".
 * @param code The code of the class or arm.
 * @since 1.1
 */
RTREE_API const char *rtree_schema_get_label(const rtree_schema *schema, const char *role,
                                             int64_t code);

/**
 * Returns the original type of a role's labels, or RTREE_LABEL_TEXT if it has none.
 *
 * @param schema The schema.
 * @param role "outcome", "treatment" or "instrument".
 * @since 1.1
 */
RTREE_API rtree_label_type rtree_schema_get_label_type(const rtree_schema *schema,
                                                       const char *role);

/**
 * Returns the name of a role's column, or NULL if it has none.
 *
 * @param schema The schema.
 * @param role "outcome", "treatment" or "instrument".
 * @param column The index of the column within the role.
 * @since 1.1
 */
RTREE_API const char *rtree_schema_get_role_name(const rtree_schema *schema, const char *role,
                                                 int64_t column);

/* ---- Frames ---------------------------------------------------------------------------------- */

/* The structures of the Arrow C data and stream interfaces. The caller's Arrow library defines
 * them. */
struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

/** An immutable table of named columns, converted from Arrow: numbers, seconds or level codes, with
 * NaN for a null. docs/arrow.md lists the types. @since 1.1 */
typedef struct rtree_frame rtree_frame;

/**
 * Copies a table from the Arrow C data interface. Releases neither the schema nor the chunks.
 *
 * @param schema A struct type with one child for each column, or the type of a single column.
 * @param chunks The record batches, in order.
 * @param chunk_count The number of chunks, which may be 0.
 * @param out Receives the result; free it with rtree_frame_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_frame_import_arrow(const struct ArrowSchema *schema,
                                                const struct ArrowArray *const *chunks,
                                                int64_t chunk_count, rtree_frame **out,
                                                rtree_error *err);

/**
 * Reads an Arrow C stream to its end, and copies its table. Releases the schema and the chunks that
 * it obtains, but not the stream.
 *
 * @param stream The stream.
 * @param out Receives the result; free it with rtree_frame_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_frame_import_arrow_stream(struct ArrowArrayStream *stream,
                                                       rtree_frame **out, rtree_error *err);

/**
 * Creates a frame of query points for a model: its features in its order, with its level codes.
 * Columns are matched by name, and other columns are ignored; a model without names matches them by
 * position. A level that the model does not have gives a warning.
 *
 * @param frame The frame.
 * @param schema The model's schema.
 * @param out Receives the result; free it with rtree_frame_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_frame_encode(const rtree_frame *frame, const rtree_schema *schema,
                                          rtree_frame **out, rtree_error *err);

/**
 * Returns the values, borrowed from the frame. To predict, use those of rtree_frame_encode.
 *
 * @param frame The frame.
 * @since 1.1
 */
RTREE_API const rtree_matrix *rtree_frame_get_matrix(const rtree_frame *frame);

/**
 * Returns the names, kinds and levels of the columns, borrowed from the frame.
 *
 * @param frame The frame.
 * @since 1.1
 */
RTREE_API const rtree_schema *rtree_frame_get_schema(const rtree_frame *frame);

/**
 * Returns the type that a column's levels had before they became names. Dates count as text.
 *
 * @param frame The frame.
 * @param column The index of the column.
 * @since 1.1
 */
RTREE_API rtree_label_type rtree_frame_get_level_type(const rtree_frame *frame, int64_t column);

/**
 * Frees a frame.
 *
 * @param frame The frame, or NULL.
 * @since 1.1
 */
RTREE_API void rtree_frame_free(rtree_frame *frame);

/**
 * Creates a data handle whose features are copies of columns of a frame, with their names, kinds
 * and levels. Refuses plain text, which may hold numbers or dates that were not parsed.
 *
 * @param frame The frame.
 * @param names The names of the columns, or NULL for all columns.
 * @param count The number of names.
 * @param out Receives the result; free it with rtree_data_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_create_from_frame(const rtree_frame *frame,
                                                    const char *const *names, int64_t count,
                                                    rtree_data **out, rtree_error *err);

/**
 * Sets one role from columns of a frame, as rtree_data_set does, with their names. A text column
 * gives the labels of an outcome, a treatment or an instrument, or identifies clusters.
 *
 * @param data The data handle.
 * @param role The name of the role.
 * @param frame The frame.
 * @param names The names of the columns, or NULL for all columns.
 * @param count The number of names.
 * @param schema NULL for training data. For new data, the model's schema, whose labels are used.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_set_from_frame(rtree_data *data, const char *role,
                                                 const rtree_frame *frame, const char *const *names,
                                                 int64_t count, const rtree_schema *schema,
                                                 rtree_error *err);

/* ---- Options --------------------------------------------------------------------------------- */

/** Keyed settings; docs/options.md lists the keys. Setters copy their value and check its range. An
 * integer may be given for a real key, and one number for a list. */
typedef struct rtree_options rtree_options;

/**
 * Creates options in which no key is set.
 *
 * @param out Receives the result; free it with rtree_options_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_create(rtree_options **out, rtree_error *err);

/**
 * Creates a deep copy of options.
 *
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_options_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_copy(const rtree_options *options, rtree_options **out,
                                          rtree_error *err);

/**
 * Sets an integer, real or list key to an integer.
 *
 * @param options The options.
 * @param key The name of the option.
 * @param value The value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_int(rtree_options *options, const char *key, int64_t value,
                                             rtree_error *err);

/**
 * Sets a real or list key.
 *
 * @param options The options.
 * @param key The name of the option.
 * @param value The value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_double(rtree_options *options, const char *key,
                                                double value, rtree_error *err);

/**
 * Sets a string key.
 *
 * @param options The options.
 * @param key The name of the option.
 * @param value The value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_string(rtree_options *options, const char *key,
                                                const char *value, rtree_error *err);

/**
 * Sets a list key.
 *
 * @param options The options.
 * @param key The name of the option.
 * @param values The list; it is copied.
 * @param count The length of `values`.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_doubles(rtree_options *options, const char *key,
                                                 const double *values, int64_t count,
                                                 rtree_error *err);

/**
 * 1 if the key has been given a value, else 0.
 *
 * @param options The options, or NULL for the defaults.
 * @param key The name of the option.
 * @since 1.0
 */
RTREE_API int32_t rtree_options_is_set(const rtree_options *options, const char *key);

/**
 * Gets the value of an integer key, or its default if it is not set.
 *
 * @param options The options, or NULL for the defaults.
 * @param key The name of the option.
 * @param value Receives the value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_get_int(const rtree_options *options, const char *key,
                                             int64_t *value, rtree_error *err);

/**
 * Gets the value of a real key, or its default if it is not set.
 *
 * @param options The options, or NULL for the defaults.
 * @param key The name of the option.
 * @param value Receives the value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_get_double(const rtree_options *options, const char *key,
                                                double *value, rtree_error *err);

/**
 * Gets the value of a string key, or its default. The string is borrowed: valid until the key is
 * set again or the options are freed.
 *
 * @param options The options, or NULL for the defaults.
 * @param key The name of the option.
 * @param value Receives the value.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_get_string(const rtree_options *options, const char *key,
                                                const char **value, rtree_error *err);

/**
 * Gets the values of a list key. They are borrowed: valid until the key is set again or the options
 * are freed.
 *
 * @param options The options, or NULL for the defaults.
 * @param key The name of the option.
 * @param values Receives the list.
 * @param count Receives the length, which is 0 for a list that is not set.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_get_doubles(const rtree_options *options, const char *key,
                                                 const double **values, int64_t *count,
                                                 rtree_error *err);

/**
 * Counts the rows that a fit treats as copies of earlier rows. docs/duplicates.md gives the rule.
 *
 * @param data The data handle, with the roles that the fit will have.
 * @param options Reads `duplicates`; may be NULL.
 * @param count Receives the number of copies, not counting their originals.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_data_count_duplicates(const rtree_data *data,
                                                   const rtree_options *options, int64_t *count,
                                                   rtree_error *err);

/**
 * Frees options.
 *
 * @param options The options, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_options_free(rtree_options *options);

/** Reports that `done` of the `total` steps of a phase (such as "growing") are finished. It runs on
 * the calling thread, between trees or blocks of rows: after the first step, the last, and about
 * every 20 ms. A nonzero return cancels the call. */
typedef int32_t (*rtree_progress_fn)(void *context, const char *phase, int64_t done, int64_t total);

/**
 * Sets the progress callback. Models do not keep it.
 *
 * @param options The options.
 * @param progress The callback, or NULL to remove it.
 * @param context Passed unchanged to the callback.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_progress(rtree_options *options,
                                                  rtree_progress_fn progress, void *context,
                                                  rtree_error *err);

/**
 * Returns the number of keys in the option table.
 *
 * @since 1.0
 */
RTREE_API int64_t rtree_key_count(void);

/**
 * Returns one field of a key in the option table, for bindings. The string is static; NULL for an
 * unknown index or field.
 *
 * @param index The index of the key, below rtree_key_count().
 * @param field "name", "type" ("int", "double", "string" or "doubles"), "default", "range", "scope"
 *     or "help".
 * @since 1.0
 */
RTREE_API const char *rtree_key_describe(int64_t index, const char *field);

/* ---- Results whose size is not known beforehand ---------------------------------------------- */

/** Bytes: an export or a stored model. A NUL that `size` does not count follows them. */
typedef struct rtree_buffer rtree_buffer;

/**
 * Returns the bytes. They are borrowed: valid until the buffer is freed.
 *
 * @param buffer The buffer.
 * @since 1.0
 */
RTREE_API const char *rtree_buffer_bytes(const rtree_buffer *buffer);

/**
 * Returns the number of bytes.
 *
 * @param buffer The buffer.
 * @since 1.0
 */
RTREE_API int64_t rtree_buffer_size(const rtree_buffer *buffer);

/**
 * Frees a buffer.
 *
 * @param buffer The buffer, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_buffer_free(rtree_buffer *buffer);

/** Numbers with named rows and columns. Its pointers are borrowed: valid until it is freed. */
typedef struct rtree_table rtree_table;

/**
 * Returns the number of rows.
 *
 * @param table The table.
 * @since 1.0
 */
RTREE_API int64_t rtree_table_rows(const rtree_table *table);

/**
 * Returns the number of columns.
 *
 * @param table The table.
 * @since 1.0
 */
RTREE_API int64_t rtree_table_columns(const rtree_table *table);

/**
 * Returns the row-major values.
 *
 * @param table The table.
 * @since 1.0
 */
RTREE_API const double *rtree_table_values(const rtree_table *table);

/**
 * Returns a row's name, or NULL if it has none.
 *
 * @param table The table.
 * @param row The index of the row.
 * @since 1.0
 */
RTREE_API const char *rtree_table_row_name(const rtree_table *table, int64_t row);

/**
 * Returns a column's name, or NULL if the index is out of range.
 *
 * @param table The table.
 * @param column The index of the column.
 * @since 1.0
 */
RTREE_API const char *rtree_table_column_name(const rtree_table *table, int64_t column);

/**
 * One value by the name of its column; NaN if there is none.
 *
 * @param table The table.
 * @param row The index of the row.
 * @param column The name of the column.
 * @since 1.0
 */
RTREE_API double rtree_table_value(const rtree_table *table, int64_t row, const char *column);

/**
 * Frees a table.
 *
 * @param table The table, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_table_free(rtree_table *table);

/** The weights alpha_i(x) in compressed sparse rows: query q gives training row indices[k] the
 * weight values[k], for k from offsets[q] to offsets[q + 1] - 1. Indices ascend within a query.
 * Its pointers are borrowed: valid until it is freed. */
typedef struct rtree_weights rtree_weights;

/**
 * Returns the number of queries.
 *
 * @param weights The weights.
 * @since 1.0
 */
RTREE_API int64_t rtree_weights_rows(const rtree_weights *weights);

/**
 * Returns the number of training rows.
 *
 * @param weights The weights.
 * @since 1.0
 */
RTREE_API int64_t rtree_weights_columns(const rtree_weights *weights);

/**
 * Returns the offsets: one for each query, and then the total.
 *
 * @param weights The weights.
 * @since 1.0
 */
RTREE_API const int64_t *rtree_weights_offsets(const rtree_weights *weights);

/**
 * Returns the training row of each stored weight.
 *
 * @param weights The weights.
 * @since 1.0
 */
RTREE_API const int32_t *rtree_weights_indices(const rtree_weights *weights);

/**
 * Returns the stored weights.
 *
 * @param weights The weights.
 * @since 1.0
 */
RTREE_API const double *rtree_weights_values(const rtree_weights *weights);

/**
 * Frees weights.
 *
 * @param weights The weights, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_weights_free(rtree_weights *weights);

/** The three estimators. */
typedef struct rtree_tree rtree_tree;
typedef struct rtree_forest rtree_forest;
typedef struct rtree_kernel rtree_kernel;

/* ---- Scores ---------------------------------------------------------------------------------- */

/**
 * Returns the number of values of the option `score`.
 *
 * @since 1.0
 */
RTREE_API int64_t rtree_score_count(void);

/**
 * Returns one value of the option `score`. The string is static; NULL for an unknown index.
 *
 * @param index The index of the score, below rtree_score_count().
 * @since 1.0
 */
RTREE_API const char *rtree_score_name(int64_t index);

/** The caller's own score, for a batch of rows. `observations` is rows x columns: each row's
 * outcome, then its treatment and instrument if the data has them. A score writes rows x parameters
 * values of psi to `out`. A Jacobian writes rows x parameters x parameters, with the derivative of
 * psi_j by theta_k at [row][j][k]. A value that is not finite says that theta is outside the
 * score's domain. A nonzero return ends a fit with RTREE_CALLBACK_FAILED, and in a prediction gives
 * that row RTREE_REASON_CALLBACK_FAILED.
 *
 * The function must depend only on its arguments, and must not keep the pointers. It is called from
 * several threads at once, or only from the calling thread if the option `threads` is 1. */
typedef int32_t (*rtree_score_fn)(void *context, const double *observations, int64_t rows,
                                  int64_t columns, const double *theta, int64_t parameters,
                                  double *out);

/**
 * Sets the option `score` to "custom", with these functions; see also the options `parameters`,
 * `start` and `solver`. `jacobian` may be NULL. A fitted model keeps the three pointers, which must
 * stay valid while it predicts. A stored model does not: pass them in each prediction's options.
 *
 * @param options The options.
 * @param score The function that evaluates psi.
 * @param jacobian The function that evaluates its Jacobian, or NULL.
 * @param context Passed unchanged to the callback.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_score(rtree_options *options, rtree_score_fn score,
                                               rtree_score_fn jacobian, void *context,
                                               rtree_error *err);

/* ---- Forests --------------------------------------------------------------------------------- */

/**
 * Fits an honest forest for the option `score`. The result does not depend on the thread count or
 * the instruction set.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_fit(const rtree_data *data, const rtree_options *options,
                                        rtree_forest **out, rtree_error *err);

/**
 * Estimates the peak memory of rtree_forest_fit, without the data. It is scaled up from trial fits
 * on at most a sixth of the rows (all of them below 1,200). The measured range is 0.75 to 1.25
 * times the peak, or 0.75 to 2.5 with boosting or a treatment; see docs/embedding.md.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param bytes Receives the estimate, in bytes.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_fit_memory(const rtree_data *data, const rtree_options *options,
                                               int64_t *bytes, rtree_error *err);

/**
 * Frees a forest.
 *
 * @param forest The forest, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_forest_free(rtree_forest *forest);

/**
 * Returns the number of estimates for each query row.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API int64_t rtree_forest_outputs(const rtree_forest *forest);

/**
 * Gets the number of estimates for each query row under the options of a prediction, such as other
 * `quantiles`.
 *
 * @param forest The forest.
 * @param options The options, or NULL for the defaults.
 * @param outputs Receives the number of outputs.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_outputs_for(const rtree_forest *forest,
                                                const rtree_options *options, int64_t *outputs,
                                                rtree_error *err);

/**
 * Gets the name of an output, such as "quantile 0.9", under the options of a prediction.
 *
 * @param forest The forest.
 * @param options The options, or NULL for the defaults.
 * @param output The index of the output.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_output_name(const rtree_forest *forest,
                                                const rtree_options *options, int64_t output,
                                                rtree_buffer **out, rtree_error *err);

/**
 * Returns the number of trees of a random forest, or of boosters: the option `trees`, rounded up to
 * whole groups.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API int64_t rtree_forest_trees(const rtree_forest *forest);

/**
 * Returns the number of boosting rounds of the forest's longest booster; 1 for a random forest.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API int64_t rtree_forest_stages(const rtree_forest *forest);

/**
 * What the fit used, whether chosen out of bag or set, as a JSON object. docs/boosting.md lists the
 * fields.
 *
 * @param forest The forest.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_report(const rtree_forest *forest, rtree_buffer **out,
                                           rtree_error *err);

/**
 * Returns the number of training rows.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API int64_t rtree_forest_rows(const rtree_forest *forest);

/**
 * Returns the options of the fit. Borrowed: valid until the forest is freed.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API const rtree_options *rtree_forest_options(const rtree_forest *forest);

/**
 * Returns the features of the fit. Borrowed: valid until the forest is freed.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API const rtree_schema *rtree_forest_schema(const rtree_forest *forest);

/**
 * Estimates at the rows of `x`. `std_errors` may be NULL; they come from the bootstrap of little
 * bags, which needs `group_size` >= 2. A random forest's measure how the estimate varies between
 * training sets. A boosted forest's also allow for bias; see docs/boosting.md.
 *
 * @param forest The forest.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_predict(const rtree_forest *forest, const rtree_matrix *x,
                                            const rtree_options *options, double *estimates,
                                            double *std_errors, int64_t capacity, rtree_error *err);

/**
 * As rtree_forest_predict, with Monte Carlo errors and reasons.
 *
 * @param forest The forest.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param monte_carlo_errors Receives the standard deviation of each estimate over seeds; may be
 *     NULL. Add trees until it is small relative to the standard error.
 * @param reasons Receives one reason for each row; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_predict_detailed(
    const rtree_forest *forest, const rtree_matrix *x, const rtree_options *options,
    double *estimates, double *std_errors, double *monte_carlo_errors, rtree_reason *reasons,
    int64_t capacity, rtree_error *err);

/**
 * Pointwise confidence intervals, rows x outputs, at the level of the option `confidence`. They use
 * Student's t on each output's link scale, so they stay inside its domain, and have a positive
 * width on its boundary. They are NaN, with a warning, where the standard errors are.
 *
 * @param forest The forest.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_predict_interval(const rtree_forest *forest,
                                                     const rtree_matrix *x,
                                                     const rtree_options *options, double *lower,
                                                     double *upper, int64_t capacity,
                                                     rtree_error *err);

/**
 * The weighted mean of the score's loss on test data, for model selection; docs/scores.md lists the
 * losses. Nuisance estimates that `data` lacks are fitted on it with default options, so the losses
 * of different models are comparable. The loss is NaN, with a warning, if an estimate is.
 *
 * @param forest The forest.
 * @param data The test rows, with the features and roles of the fit.
 * @param options The options of the prediction, or NULL for the defaults.
 * @param loss Receives the loss.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_compute_loss(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_options *options, double *loss,
                                                 rtree_error *err);

/**
 * Estimates at the training rows, each from the groups of trees whose half-sample left out that row
 * and its cluster. Data other than the training data is an error.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_predict_oob(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_options *options, double *estimates,
                                                double *std_errors, int64_t capacity,
                                                rtree_error *err);

/**
 * As rtree_forest_predict_oob, with Monte Carlo errors and reasons.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param monte_carlo_errors Receives the standard deviation of each estimate over seeds; may be
 *     NULL. Add trees until it is small relative to the standard error.
 * @param reasons Receives one reason for each row; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_predict_oob_detailed(
    const rtree_forest *forest, const rtree_data *data, const rtree_options *options,
    double *estimates, double *std_errors, double *monte_carlo_errors, rtree_reason *reasons,
    int64_t capacity, rtree_error *err);

/**
 * As rtree_forest_predict_interval, around the estimates of rtree_forest_predict_oob.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_predict_oob_interval(const rtree_forest *forest,
                                                         const rtree_data *data,
                                                         const rtree_options *options,
                                                         double *lower, double *upper,
                                                         int64_t capacity, rtree_error *err);

/**
 * Divides each training row's out-of-bag loss into two parts, for a mean or causal forest with one
 * output. The loss is the squared error of a mean, or the R-loss of an effect.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives the out-of-bag estimates.
 * @param debiased_errors Receives the estimated loss of a forest with infinitely many trees.
 * @param excess_errors Receives the rest of the loss, which is due to Monte Carlo error.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_compute_oob_errors(const rtree_forest *forest,
                                                       const rtree_data *data,
                                                       const rtree_options *options,
                                                       double *estimates, double *debiased_errors,
                                                       double *excess_errors, int64_t capacity,
                                                       rtree_error *err);

/** Bit flags for what a tree uses a training row for. @since 1.1 */
typedef int32_t rtree_row_usage;
enum { RTREE_ROW_UNUSED = 0, RTREE_ROW_SPLITTING = 1, RTREE_ROW_ESTIMATION = 2 };

/**
 * Gets the subsample of one tree or booster. A row in it has one flag in an honest random forest,
 * and both flags in any other forest.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param index The index of the tree or booster, below rtree_forest_trees().
 * @param usages Receives the flags of each training row.
 * @param capacity The number of elements in `usages`.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_get_row_usage(const rtree_forest *forest,
                                                  const rtree_data *data, int64_t index,
                                                  rtree_row_usage *usages, int64_t capacity,
                                                  rtree_error *err);

/**
 * The forest weights at the rows of `x`, or out of bag if `x` is NULL. They include the sample
 * weights, and sum to 1 for each query that has any. `data` is the training data. A boosted
 * forest's estimates are not weighted means: it gives the weights of a random forest (of `trees` in
 * `options`, by default 500) with the same nuisance estimates and feature probabilities, and says
 * so in the message.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param x The query points, or NULL for the out-of-bag weights of the training rows.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_weights_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_weights(const rtree_forest *forest, const rtree_data *data,
                                            const rtree_matrix *x, const rtree_options *options,
                                            rtree_weights **out, rtree_error *err);

/**
 * Gets the nuisance estimates of the fit, as a view with one row for each training row. Borrowed:
 * valid until the forest is freed.
 *
 * @param forest The forest.
 * @param role "outcome_fit", "treatment_fit" or "instrument_fit".
 * @param out Receives the view.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_centring(const rtree_forest *forest, const char *role,
                                             rtree_matrix *out, rtree_error *err);

/**
 * Saves a forest. It replaces the file atomically: after a failure the old file is intact.
 * docs/format.md gives the format.
 *
 * @param forest The forest.
 * @param path The path of the file, in UTF-8.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_save(const rtree_forest *forest, const char *path,
                                         rtree_error *err);

/**
 * Loads a forest, which then predicts the same bits as the saved one.
 *
 * @param path The path of the file, in UTF-8.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_load(const char *path, rtree_forest **out, rtree_error *err);

/**
 * Serializes a forest, in the format of rtree_forest_save.
 *
 * @param forest The forest.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_save_buffer(const rtree_forest *forest, rtree_buffer **out,
                                                rtree_error *err);

/**
 * Loads a forest from memory.
 *
 * @param bytes The stored model.
 * @param size The length of `bytes`.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_load_buffer(const void *bytes, int64_t size, rtree_forest **out,
                                                rtree_error *err);

/* ---- Growing a forest in parts --------------------------------------------------------------- */

/**
 * Joins ranges of one forest's trees, grown with the options `first_tree` and `tree_count`, in any
 * order. All the ranges together give the same bits as one fit. Different data, different options
 * and the same trees twice are refused.
 *
 * @param forests The ranges to merge.
 * @param count The length of `forests`.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_merge(const rtree_forest *const *forests, int64_t count,
                                          rtree_forest **out, rtree_error *err);

/**
 * A new forest with `trees` more trees, numbered on from the last. `data` is the training data. Of
 * the options, only `threads`, `max_memory` and the callbacks count.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param trees The number of trees or boosters to add.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_extend(const rtree_forest *forest, const rtree_data *data,
                                           int64_t trees, const rtree_options *options,
                                           rtree_forest **out, rtree_error *err);

/** Replaces each of the `count` `values` by its sum over all the blocks of a distributed fit, as
 * MPI_Allreduce does. Every block makes the same sequence of calls with the same counts, and must
 * receive the same bits. The values may be infinite.
 *
 * It runs on the calling thread, and must not keep the pointer. A nonzero return ends the call with
 * RTREE_CALLBACK_FAILED, which is how to stop the other blocks when one fails. */
typedef int32_t (*rtree_sum_fn)(void *context, double *values, int64_t count);

/**
 * Fits one boosted forest to rows that are divided into blocks. Call it for all blocks at the same
 * time, with the same options, features, levels and roles. Each block must be a random sample of
 * the rows, of about the same size, in which no cluster is divided.
 *
 * All blocks get the same predictions. Each block's forest has that block as its training data, for
 * out-of-bag estimates and summaries. The call is deterministic, so a block that was lost can be
 * fitted again with a callback that replays the earlier sums.
 *
 * The score must be mean, probability, bernoulli, quantile, causal or multi_arm.
 *
 * @param data The rows of this block.
 * @param options The options, or NULL for the defaults.
 * @param block_index The number of this block, from 0.
 * @param block_count The number of blocks, at most 65,536.
 * @param sum Adds values over the blocks.
 * @param context The first argument of `sum`.
 * @param out Receives the result; free it with rtree_forest_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_fit_block(const rtree_data *data, const rtree_options *options,
                                              int64_t block_index, int64_t block_count,
                                              rtree_sum_fn sum, void *context, rtree_forest **out,
                                              rtree_error *err);

/**
 * The average effects of rtree_forest_average_effect in one block, for rtree_estimates_pool. The
 * table has a row for each output, and the columns "weight", "estimate", "std_error" and
 * "degrees_of_freedom".
 *
 * @param forest The block's result of rtree_forest_fit_block.
 * @param data The rows of the block.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_estimate_block_effects(const rtree_forest *forest,
                                                           const rtree_data *data,
                                                           const rtree_options *options,
                                                           rtree_table **out, rtree_error *err);

/**
 * The weighted mean of independent estimates, as a table of estimates with one row.
 *
 * @param blocks One row for each block, with the columns of rtree_forest_estimate_block_effects.
 * @param options The option `confidence`, or NULL for the default.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_estimates_pool(const rtree_matrix *blocks,
                                            const rtree_options *options, rtree_table **out,
                                            rtree_error *err);

/** Replaces the fit of one nuisance model, for example to grow it on other machines. It writes, for
 * each training row and each column of `target`, an estimate of the target's mean that was made
 * without that row or its cluster. The fit's own would be the out-of-bag estimates of a forest with
 * these `options`, on the training data's features, weights and clusters, and for a row that is
 * never out of bag its ordinary prediction. Each nuisance model of a fit has its own `seed`.
 *
 * It runs on the calling thread, and must not keep the pointers. A nonzero return, or an estimate
 * that is not finite, ends the call with RTREE_CALLBACK_FAILED. */
typedef int32_t (*rtree_centring_fn)(void *context, const rtree_matrix *target,
                                     const rtree_options *options, double *fits);

/**
 * Sets the callback that fits nuisance models. Models do not keep it.
 *
 * @param options The options.
 * @param centring The callback, or NULL to remove it.
 * @param context Passed unchanged to the callback.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_options_set_centring(rtree_options *options,
                                                  rtree_centring_fn centring, void *context,
                                                  rtree_error *err);

/**
 * Fits only the nuisance models, so that the shards of a forest need not each repeat it. The table
 * has a row for each training row. Its columns are named for the roles that the score uses, out of
 * "outcome_fit", "treatment_fit", "instrument_fit" and "pseudo_outcome"; a role with several
 * columns repeats its name. A score that has no nuisance models gives no columns.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_fit_centring(const rtree_data *data,
                                                 const rtree_options *options, rtree_table **out,
                                                 rtree_error *err);

/* ---- Single trees ---------------------------------------------------------------------------- */

/* A tree with k leaves has 2k - 1 nodes. Nodes 0 to k - 2 are its splits, each before those below
 * it. Node k - 1 + i is leaf i, counting from the left. The root is always node 0. */

/**
 * Fits one tree for the option `score`. The options `partition`, `prune` and `honesty` say how its
 * cells are chosen and estimated; docs/tree.md gives the methods.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_fit(const rtree_data *data, const rtree_options *options,
                                      rtree_tree **out, rtree_error *err);

/**
 * Estimates the peak memory of rtree_tree_fit, without the data. The measured range is 0.75 to
 * 1.25 times the peak, or 0.75 to 2.5 with a treatment.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param bytes Receives the estimate, in bytes.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_fit_memory(const rtree_data *data, const rtree_options *options,
                                             int64_t *bytes, rtree_error *err);

/**
 * Estimates a given partition on all the rows of `data`, and prunes nothing. A leaf that gets no
 * row predicts the root's estimate (Mohlin 2018, equation 6), with no standard error.
 *
 * `nodes` has one row for each node, the root first: column, threshold, left, right. A row goes to
 * the node `left` if its value in that column is <= threshold, else to `right`. A leaf has a column
 * of -1 or NaN. An optional fifth entry is 1 to send missing values right. For a categorical column
 * the threshold is ignored, and further entries list the levels that go right, padded with NaN.
 *
 * @param data The training data.
 * @param nodes The nodes of the partition.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_fit_partition(const rtree_data *data, const rtree_matrix *nodes,
                                                const rtree_options *options, rtree_tree **out,
                                                rtree_error *err);

/**
 * As rtree_tree_fit_partition, for a grid. `cuts` has one row for each cut through the whole space,
 * in any order: column, threshold. Leaves are in row-major order of the grid. At most 2^24 cells.
 *
 * @param data The training data.
 * @param cuts The cuts of the grid.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_fit_grid(const rtree_data *data, const rtree_matrix *cuts,
                                           const rtree_options *options, rtree_tree **out,
                                           rtree_error *err);

/**
 * As rtree_tree_fit_partition, for the partition of another tree. Keys that `options` does not set
 * keep that tree's values.
 *
 * @param tree The tree.
 * @param data The rows that estimate the leaves.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_refit(const rtree_tree *tree, const rtree_data *data,
                                        const rtree_options *options, rtree_tree **out,
                                        rtree_error *err);

/**
 * Frees a tree.
 *
 * @param tree The tree, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_tree_free(rtree_tree *tree);

/**
 * The cost-complexity path of the tree that a fit grows, from the root alone to the full tree.
 * Columns: leaves; leaf_penalty, the smallest that gives this subtree; train_error; and cv_error
 * with its cv_std_error, from `folds` folds. Errors are mean losses: squared errors for a mean.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_pruning_path(const rtree_data *data, const rtree_options *options,
                                               rtree_table **out, rtree_error *err);

/**
 * Returns the number of estimates for each query row.
 *
 * @param tree The tree.
 * @since 1.0
 */
RTREE_API int64_t rtree_tree_outputs(const rtree_tree *tree);

/**
 * Gets the number of estimates for each query row under the options of a prediction, such as other
 * `quantiles`.
 *
 * @param tree The tree.
 * @param options The options, or NULL for the defaults.
 * @param outputs Receives the number of outputs.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_outputs_for(const rtree_tree *tree, const rtree_options *options,
                                              int64_t *outputs, rtree_error *err);

/**
 * Gets the name of an output, such as "quantile 0.9", under the options of a prediction.
 *
 * @param tree The tree.
 * @param options The options, or NULL for the defaults.
 * @param output The index of the output.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_output_name(const rtree_tree *tree, const rtree_options *options,
                                              int64_t output, rtree_buffer **out, rtree_error *err);

/**
 * Returns the number of leaves.
 *
 * @param tree The tree.
 * @since 1.0
 */
RTREE_API int64_t rtree_tree_leaves(const rtree_tree *tree);

/**
 * Returns the number of training rows.
 *
 * @param tree The tree.
 * @since 1.0
 */
RTREE_API int64_t rtree_tree_rows(const rtree_tree *tree);

/**
 * Returns the options of the fit. Borrowed: valid until the tree is freed.
 *
 * @param tree The tree.
 * @since 1.0
 */
RTREE_API const rtree_options *rtree_tree_options(const rtree_tree *tree);

/**
 * Returns the features of the fit. Borrowed: valid until the tree is freed.
 *
 * @param tree The tree.
 * @since 1.0
 */
RTREE_API const rtree_schema *rtree_tree_schema(const rtree_tree *tree);

/**
 * Estimates at the rows of `x`. `std_errors` may be NULL.
 *
 * A standard error is that of the leaf's estimate for its whole cell, such as E[Y | X in cell],
 * with the partition held fixed. It does not cover the difference between that and the value at x
 * itself. It is valid if other rows chose the partition than estimated it: with `honesty` = 1, or
 * for a partition given in advance. Otherwise it is NaN, with RTREE_REASON_NOT_HONEST; a tree that
 * release 1.0 fitted keeps its values, which are too small, and sets a warning. With `shrink` it
 * belongs to the estimate before shrinking.
 *
 * @param tree The tree.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_predict(const rtree_tree *tree, const rtree_matrix *x,
                                          const rtree_options *options, double *estimates,
                                          double *std_errors, int64_t capacity, rtree_error *err);

/**
 * As rtree_tree_predict, with reasons.
 *
 * @param tree The tree.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param reasons Receives one reason for each row; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_predict_detailed(const rtree_tree *tree, const rtree_matrix *x,
                                                   const rtree_options *options, double *estimates,
                                                   double *std_errors, rtree_reason *reasons,
                                                   int64_t capacity, rtree_error *err);

/**
 * As rtree_forest_predict_interval. A row gets the interval of its leaf, which covers the value of
 * the whole cell.
 *
 * @param tree The tree.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_tree_predict_interval(const rtree_tree *tree, const rtree_matrix *x,
                                                   const rtree_options *options, double *lower,
                                                   double *upper, int64_t capacity,
                                                   rtree_error *err);

/**
 * As rtree_forest_compute_loss.
 *
 * @param tree The tree.
 * @param data The test rows, with the features and roles of the fit.
 * @param options The options of the prediction, or NULL for the defaults.
 * @param loss Receives the loss.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_tree_compute_loss(const rtree_tree *tree, const rtree_data *data,
                                               const rtree_options *options, double *loss,
                                               rtree_error *err);

/**
 * The leaf of each row of `x`.
 *
 * @param tree The tree.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param leaves Receives one leaf index for each row.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_apply(const rtree_tree *tree, const rtree_matrix *x,
                                        const rtree_options *options, int32_t *leaves,
                                        int64_t capacity, rtree_error *err);

/**
 * Confidence intervals for the cells with a confidence such as 0.95, leaves x outputs. They use
 * Student's t on each output's link scale, as rtree_tree_predict_interval does, and are NaN where
 * the standard errors are.
 *
 * @param tree The tree.
 * @param confidence The confidence level, such as 0.95.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_leaf_intervals(const rtree_tree *tree, double confidence,
                                                 double *lower, double *upper, int64_t capacity,
                                                 rtree_error *err);

/**
 * One row for each node. Columns: column, threshold, left, right and missing_right, as
 * rtree_tree_fit_partition reads them, and NaN in a leaf; parent; depth; leaf; count and weight of
 * the estimation rows; estimate; std_error; and for the mean score the outcome's variance. With
 * several outputs the last three are estimate_0, estimate_1 and so on. The threshold is NaN for a
 * categorical column, and infinite where the split only separates the missing values.
 *
 * @param tree The tree.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_nodes(const rtree_tree *tree, rtree_table **out,
                                        rtree_error *err);

/**
 * Each leaf's box, leaves x columns: the x with lower < x <= upper. An open side is infinite, as
 * are both sides of a categorical column.
 *
 * @param tree The tree.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_boxes(const rtree_tree *tree, double *lower, double *upper,
                                        int64_t capacity, rtree_error *err);

/**
 * Which values of a column can reach a node: 1 or 0 for each level, then one more entry for the
 * missing value. A numeric column has only that last entry.
 *
 * @param tree The tree.
 * @param node The index of the node.
 * @param column The index of the feature.
 * @param reaches Receives the flags.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_node_levels(const rtree_tree *tree, int64_t node, int64_t column,
                                              int32_t *reaches, int64_t capacity, rtree_error *err);

/**
 * The tree as text. `format` is "rules", "dot" (Graphviz) or "json".
 *
 * @param tree The tree.
 * @param format The name of the format.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_export(const rtree_tree *tree, const char *format,
                                         const rtree_options *options, rtree_buffer **out,
                                         rtree_error *err);

/**
 * The SISE of a tree for one mean, from the estimation rows; see rtree_risk_sise.
 *
 * @param tree The tree.
 * @param sise Receives the sample integrated squared error.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_sise(const rtree_tree *tree, double *sise, rtree_error *err);

/**
 * Saves a tree. It replaces the file atomically: after a failure the old file is intact.
 * docs/format.md gives the format.
 *
 * @param tree The tree.
 * @param path The path of the file, in UTF-8.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_save(const rtree_tree *tree, const char *path, rtree_error *err);

/**
 * Loads a tree, which then predicts the same bits as the saved one.
 *
 * @param path The path of the file, in UTF-8.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_load(const char *path, rtree_tree **out, rtree_error *err);

/**
 * Serializes a tree, in the format of rtree_tree_save.
 *
 * @param tree The tree.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_save_buffer(const rtree_tree *tree, rtree_buffer **out,
                                              rtree_error *err);

/**
 * Loads a tree from memory.
 *
 * @param bytes The stored model.
 * @param size The length of `bytes`.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_load_buffer(const void *bytes, int64_t size, rtree_tree **out,
                                              rtree_error *err);

/* ---- Kernel estimators ----------------------------------------------------------------------- */

/**
 * Fits a local polynomial of the option `degree` for the option `score`, choosing the bandwidths
 * unless `bandwidth` is set. The score "density" needs no outcome. x has at most 255 columns and no
 * missing values. The model keeps the training rows.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_kernel_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_fit(const rtree_data *data, const rtree_options *options,
                                        rtree_kernel **out, rtree_error *err);

/**
 * Estimates the peak memory of rtree_kernel_fit, without the data. The measured range is 0.75 to
 * 1.25 times the peak, or 0.75 to 2.5 with a treatment.
 *
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param bytes Receives the estimate, in bytes.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_fit_memory(const rtree_data *data, const rtree_options *options,
                                               int64_t *bytes, rtree_error *err);

/**
 * Frees a kernel.
 *
 * @param kernel The kernel estimator, or NULL.
 * @since 1.0
 */
RTREE_API void rtree_kernel_free(rtree_kernel *kernel);

/**
 * Returns the number of estimates for each query row.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API int64_t rtree_kernel_outputs(const rtree_kernel *kernel);

/**
 * Gets the number of estimates for each query row under the options of a prediction, such as other
 * `quantiles`.
 *
 * @param kernel The kernel estimator.
 * @param options The options, or NULL for the defaults.
 * @param outputs Receives the number of outputs.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_outputs_for(const rtree_kernel *kernel,
                                                const rtree_options *options, int64_t *outputs,
                                                rtree_error *err);

/**
 * Gets the name of an output, such as "quantile 0.9", under the options of a prediction.
 *
 * @param kernel The kernel estimator.
 * @param options The options, or NULL for the defaults.
 * @param output The index of the output.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_output_name(const rtree_kernel *kernel,
                                                const rtree_options *options, int64_t output,
                                                rtree_buffer **out, rtree_error *err);

/**
 * Returns the number of training rows.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API int64_t rtree_kernel_rows(const rtree_kernel *kernel);

/**
 * Returns the options of the fit. Borrowed: valid until the kernel is freed.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API const rtree_options *rtree_kernel_options(const rtree_kernel *kernel);

/**
 * Returns the features of the fit. Borrowed: valid until the kernel is freed.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API const rtree_schema *rtree_kernel_schema(const rtree_kernel *kernel);

/**
 * The degree in use: by default 1, or 0 for a score that has no local polynomial.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API int64_t rtree_kernel_degree(const rtree_kernel *kernel);

/**
 * Returns the bandwidth of each feature, given or chosen. Borrowed: valid until the kernel is
 * freed.
 *
 * @param kernel The kernel estimator.
 * @since 1.0
 */
RTREE_API const double *rtree_kernel_bandwidths(const rtree_kernel *kernel);

/**
 * The bandwidths in use at the rows of `x`, rows x columns. Chosen ones widen where rows are sparse
 * (the option `min_neighbours`), and adaptive ones vary everywhere.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param bandwidths Receives rows x features bandwidths.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_local_bandwidths(const rtree_kernel *kernel,
                                                     const rtree_matrix *x,
                                                     const rtree_options *options,
                                                     double *bandwidths, int64_t capacity,
                                                     rtree_error *err);

/**
 * Estimates at the rows of `x`. `std_errors` may be NULL; see `kernel_variance`. For intervals that
 * cover the true function, set `bias_correction`, which changes both results.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_predict(const rtree_kernel *kernel, const rtree_matrix *x,
                                            const rtree_options *options, double *estimates,
                                            double *std_errors, int64_t capacity, rtree_error *err);

/**
 * As rtree_kernel_predict, with reasons.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param reasons Receives one reason for each row; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_predict_detailed(const rtree_kernel *kernel,
                                                     const rtree_matrix *x,
                                                     const rtree_options *options,
                                                     double *estimates, double *std_errors,
                                                     rtree_reason *reasons, int64_t capacity,
                                                     rtree_error *err);

/**
 * As rtree_forest_predict_interval. The intervals are those of the bias-corrected fit, unless the
 * option `bias_correction` is set to 0.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param lower Receives the lower bounds.
 * @param upper Receives the upper bounds.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_kernel_predict_interval(const rtree_kernel *kernel,
                                                     const rtree_matrix *x,
                                                     const rtree_options *options, double *lower,
                                                     double *upper, int64_t capacity,
                                                     rtree_error *err);

/**
 * As rtree_forest_compute_loss. The loss of a density is minus its logarithm.
 *
 * @param kernel The kernel estimator.
 * @param data The test rows, with the features and roles of the fit.
 * @param options The options of the prediction, or NULL for the defaults.
 * @param loss Receives the loss.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_kernel_compute_loss(const rtree_kernel *kernel, const rtree_data *data,
                                                 const rtree_options *options, double *loss,
                                                 rtree_error *err);

/**
 * The first or second derivative (`order`, at most the degree) of each output along each column:
 * rows x outputs x columns. NaN for a column that is categorical or has no variation of its own
 * near the point. `reasons` may be NULL.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param order 1 or 2.
 * @param options The options, or NULL for the defaults.
 * @param derivatives Receives the derivatives.
 * @param reasons Receives one reason for each row; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_derivatives(const rtree_kernel *kernel, const rtree_matrix *x,
                                                int64_t order, const rtree_options *options,
                                                double *derivatives, rtree_reason *reasons,
                                                int64_t capacity, rtree_error *err);

/**
 * The density of the features at the rows of `x`, with the bandwidths of the model or the call.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param densities Receives one density for each row.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_density(const rtree_kernel *kernel, const rtree_matrix *x,
                                            const rtree_options *options, double *densities,
                                            int64_t capacity, rtree_error *err);

/**
 * The natural logarithm of rtree_kernel_density, computed without underflow. It is -INFINITY only
 * outside the support of a compact kernel, or where the logarithm itself overflows.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param log_densities Receives one log density for each row.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_kernel_log_density(const rtree_kernel *kernel, const rtree_matrix *x,
                                                const rtree_options *options, double *log_densities,
                                                int64_t capacity, rtree_error *err);

/**
 * The Nadaraya-Watson weights at the rows of `x`. They include the sample weights, and sum to 1 for
 * each query that has any.
 *
 * @param kernel The kernel estimator.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_weights_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_weights(const rtree_kernel *kernel, const rtree_matrix *x,
                                            const rtree_options *options, rtree_weights **out,
                                            rtree_error *err);

/**
 * Saves a kernel. It replaces the file atomically: after a failure the old file is intact.
 * docs/format.md gives the format.
 *
 * @param kernel The kernel estimator.
 * @param path The path of the file, in UTF-8.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_save(const rtree_kernel *kernel, const char *path,
                                         rtree_error *err);

/**
 * Loads a kernel, which then predicts the same bits as the saved one.
 *
 * @param path The path of the file, in UTF-8.
 * @param out Receives the result; free it with rtree_kernel_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_load(const char *path, rtree_kernel **out, rtree_error *err);

/**
 * Serializes a kernel, in the format of rtree_kernel_save.
 *
 * @param kernel The kernel estimator.
 * @param out Receives the result; free it with rtree_buffer_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_save_buffer(const rtree_kernel *kernel, rtree_buffer **out,
                                                rtree_error *err);

/**
 * Loads a kernel from memory.
 *
 * @param bytes The stored model.
 * @param size The length of `bytes`.
 * @param out Receives the result; free it with rtree_kernel_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_load_buffer(const void *bytes, int64_t size, rtree_kernel **out,
                                                rtree_error *err);

/**
 * A row named for each kernel shape. Columns: "peak" K(0), "roughness" R(K), "second_moment", and
 * "bandwidth_constant" (R / second_moment^2)^(1/5).
 *
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_constants(rtree_table **out, rtree_error *err);

/* ---- A forest seen as a kernel --------------------------------------------------------------- */

/**
 * Fits kernels to the forest's weights at the rows of `x`. `data` is the training data. The table
 * has a row for each point and shape (only the option `kernel`, if set), named for the shape.
 * Columns: "point", "misfit" sum (alpha - alpha_K)^2 / sum alpha^2, "largest_difference" max |alpha
 * - alpha_K|, then "bandwidth_0" and so on.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_match_kernels(const rtree_forest *forest,
                                                  const rtree_data *data, const rtree_matrix *x,
                                                  const rtree_options *options, rtree_table **out,
                                                  rtree_error *err);

/**
 * The Nadaraya-Watson estimates of the forest's score, each with the bandwidths that match the
 * forest's weights at that point. `std_errors` may be NULL; they are the closed form for the
 * variance of a one-stage forest, and need one numeric column and no clusters.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives rows x outputs estimates.
 * @param std_errors Receives rows x outputs standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_predict_as_kernel(const rtree_forest *forest,
                                                      const rtree_data *data, const rtree_matrix *x,
                                                      const rtree_options *options,
                                                      double *estimates, double *std_errors,
                                                      int64_t capacity, rtree_error *err);

/**
 * The conditions of Shiraishi, Nakamura and Suzuki (2023) for subsamples of rows^beta, with omega
 * and pi as in the options `min_child_fraction` and `min_column_probability`. One row: "beta_min",
 * "subsample", "bandwidth" (their a_n, which has no units and does not describe a real forest), and
 * 1 or 0 for whether beta is in the range of "lemma_1", of "lemma_2" and so of the "theorem".
 *
 * @param rows The number of training rows.
 * @param beta The subsample exponent.
 * @param omega The minimum fraction of a node's rows in each child.
 * @param pi The minimum probability of splitting on each feature.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_forest_asymptotics(int64_t rows, double beta, double omega,
                                                     double pi, rtree_table **out,
                                                     rtree_error *err);

/* ---- Treatment effects ----------------------------------------------------------------------- */

/* Summaries of a causal, instrumental or causal survival forest; docs/effects.md gives the
 * formulas. `data` is the training data. Each summary honours its weights and clusters, and uses
 * the rows that the role "subset" marks. A row without an out-of-bag estimate is left out, with a
 * warning.
 *
 * Roles that hold a fit ("outcome_fit", "treatment_fit", "instrument_fit", "effect_fit",
 * "compliance_fit", "debiasing_weight") replace the forest's own. With the nuisance estimates and
 * "effect_fit" set, `forest` may be NULL: the summary is then of another learner's estimates.
 *
 * A summary that returns a table is of the one output that the option `output` picks. A table of
 * estimates has the columns "estimate", "std_error", "statistic", "p_value", "lower" and "upper";
 * the option `confidence` sets the level of the interval. */

/**
 * Doubly robust scores, training rows x outputs: the mean of a column estimates an average effect.
 * NaN in the rows that are not used.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param scores Receives the scores.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_effect_scores(const rtree_forest *forest,
                                                  const rtree_data *data,
                                                  const rtree_options *options, double *scores,
                                                  int64_t capacity, rtree_error *err);

/**
 * The average of each output over the option `population`. `std_errors` may be NULL. Where the data
 * cannot give that average, the error names the populations that they can.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param estimates Receives one average for each output.
 * @param std_errors Receives their standard errors; may be NULL.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_average_effect(const rtree_forest *forest,
                                                   const rtree_data *data,
                                                   const rtree_options *options, double *estimates,
                                                   double *std_errors, int64_t capacity,
                                                   rtree_error *err);

/**
 * The same average within groups. `groups` is one column with a label for each training row, NaN
 * for none, and at most 256 distinct labels; NULL makes one group of all rows. `effects` is a table
 * of estimates in ascending order of label, with the further columns "group" and "rows".
 * `differences`, which may be NULL, starts with the F test that all groups are equal; a row for
 * each pair follows, with the further columns "group" and "versus".
 *
 * @param forest The forest.
 * @param data The training data.
 * @param groups The group label of each training row, or NULL.
 * @param options The options, or NULL for the defaults.
 * @param effects Receives the table of group effects.
 * @param differences Receives the table of tests; may be NULL.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_group_effects(const rtree_forest *forest,
                                                  const rtree_data *data,
                                                  const rtree_matrix *groups,
                                                  const rtree_options *options,
                                                  rtree_table **effects, rtree_table **differences,
                                                  rtree_error *err);

/**
 * The best linear projection of the effect on an intercept and the option `columns` of
 * `covariates`, as a table of estimates. If `covariates` is NULL the training data is used;
 * otherwise only x and its names and levels are read. A categorical column gives a term for each
 * level but the first. A missing value counts as 0, and its column gets an indicator term.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param covariates The features to use, with a row for each training row, or NULL.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_linear_projection(const rtree_forest *forest,
                                                      const rtree_data *data,
                                                      const rtree_data *covariates,
                                                      const rtree_options *options,
                                                      rtree_table **out, rtree_error *err);

/**
 * The calibration test, also for mean and probability forests: a table of estimates with the rows
 * "mean" and "differential", which are both 1 for a calibrated forest. The p-values are one-sided;
 * a small one for "differential" shows that the effect varies.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_calibration(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_options *options, rtree_table **out,
                                                rtree_error *err);

/**
 * How well rules that rank the training rows find those who gain most. `priorities` has a column
 * for each of one or two rules, which must not have been learned from these rows' outcomes.
 * `summary` is a table of estimates with the rows "autoc" and "qini". `curve`, which may be NULL,
 * has the gain over the average effect at each of the option `fractions`, with the further column
 * "fraction". Both have the column "rule": two rules give the rows of rule 0, of rule 1 and, as
 * rule 2, of the first less the second.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param priorities The priority of each training row under each rule.
 * @param options The options, or NULL for the defaults.
 * @param summary Receives the table of rank-weighted effects.
 * @param curve Receives the targeting curve; may be NULL.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_rank_effect(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_matrix *priorities,
                                                const rtree_options *options, rtree_table **summary,
                                                rtree_table **curve, rtree_error *err);

/**
 * For each arm of a discrete treatment, or of a binary instrument: its "rows", their
 * "effective_rows" after weighting, the "min", "q05", "median", "q95" and "max" of its propensity,
 * and the "share_low" of rows where that is below 0.05. The arms of one continuous treatment are
 * its quintiles.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_overlap(const rtree_forest *forest, const rtree_data *data,
                                            const rtree_options *options, rtree_table **out,
                                            rtree_error *err);

/**
 * For each feature (chosen as for a projection) or level: the standardised difference between the
 * arms, "raw" and "adjusted" by the weights of the option `population`. For a continuous treatment,
 * the correlation with the treatment and with its residual.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param covariates The features to use, with a row for each training row, or NULL.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_balance(const rtree_forest *forest, const rtree_data *data,
                                            const rtree_data *covariates,
                                            const rtree_options *options, rtree_table **out,
                                            rtree_error *err);

/**
 * The first stage after centring: a table of estimates with the slope on each instrument, and then
 * the row "joint", whose estimate is the partial R^2 and whose statistic is the robust F.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_instrument_strength(const rtree_forest *forest,
                                                        const rtree_data *data,
                                                        const rtree_options *options,
                                                        rtree_table **out, rtree_error *err);

/* ---- Target populations, sensitivity and doses ----------------------------------------------- */

/**
 * The doubly robust average effect over the rows of `target`, as a table of one estimate. The
 * standard error treats them as a sample that is independent of the training rows.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param target The features of the target population, with optional "weight" and "cluster".
 * @param options The options, or NULL for the defaults.
 * @param effect Receives the estimate.
 * @param overlap Receives the "rows", "effective_rows" and density ratios of the training and the
 *     target rows; may be NULL. If `effect` is NULL, a lack of overlap is not an error.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_estimate_target_effect(
    const rtree_forest *forest, const rtree_data *data, const rtree_data *target,
    const rtree_options *options, rtree_table **effect, rtree_table **overlap, rtree_error *err);

/**
 * Bounds on the average effect under an omitted confounder, with a row for each scenario. The
 * columns are those of `scenarios`, then "estimate", "lower_bound", "upper_bound", their
 * "lower_std_error" and "upper_std_error", their one-sided confidence limits "lower" and "upper",
 * "robustness_value" and "interval_robustness_value". docs/sensitivity.md defines them.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param scenarios Rows of "outcome_share", "treatment_share" and "correlation", or NULL for one
 *     row of 0.03, 0.03 and 1.
 * @param null_effect The effect that the robustness values refer to; usually 0.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_compute_sensitivity(
    const rtree_forest *forest, const rtree_data *data, const rtree_matrix *scenarios,
    double null_effect, const rtree_options *options, rtree_table **out, rtree_error *err);

/**
 * Refits the forest without the features in the option `columns`, and gives their strength as
 * confounders: one row of "outcome_share", "treatment_share", "correlation" and "estimate_change".
 * The first three are a scenario for rtree_forest_compute_sensitivity.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, which must set `columns`.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_benchmark_confounding(const rtree_forest *forest,
                                                          const rtree_data *data,
                                                          const rtree_options *options,
                                                          rtree_table **out, rtree_error *err);

/**
 * The doubly robust mean outcome if every row had each dose of one continuous treatment. This table
 * of estimates has the further column "dose". The option `bandwidth`, or else `bandwidth_rule`
 * (plug_in by default), controls the smoothing.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param doses Doses within the observed range, or NULL for 21 from its 5% to its 95% quantile.
 * @param dose_count The number of elements in `doses`.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_estimate_dose_response(const rtree_forest *forest,
                                                           const rtree_data *data,
                                                           const double *doses, int64_t dose_count,
                                                           const rtree_options *options,
                                                           rtree_table **out, rtree_error *err);

/* ---- Panels ---------------------------------------------------------------------------------- */

/**
 * Difference-in-differences with staggered adoption, under parallel trends given the features. A
 * row is one unit in one period, and its "treatment" is 0 before the unit's adoption and 1 from
 * then on. Errors are clustered by unit, or by the role "cluster", which must contain whole units.
 *
 * @param data The panel, with the roles "outcome" and "treatment". It may be unbalanced.
 * @param units One column: a number that identifies the unit of each row.
 * @param periods One column: the time of each row.
 * @param options The options, or NULL for the defaults.
 * @param forest Receives a causal forest that predicts the effect on the treated from the features
 *     before adoption; may be NULL. It has no training data for the other summaries.
 * @param moments Receives the estimates and their covariance. The rtree_panel functions read its
 *     values, as a matrix.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_panel_fit(const rtree_data *data, const rtree_matrix *units,
                                       const rtree_matrix *periods, const rtree_options *options,
                                       rtree_forest **forest, rtree_table **moments,
                                       rtree_error *err);

/**
 * The average effect on the treated unit-periods, as a table of one estimate with the further
 * column "rows".
 *
 * @param moments The values of the table from rtree_panel_fit.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_panel_estimate_average_effect(const rtree_matrix *moments,
                                                           const rtree_options *options,
                                                           rtree_table **out, rtree_error *err);

/**
 * The effect by the number of periods since adoption, relative to the period before adoption.
 *
 * @param moments The values of the table from rtree_panel_fit.
 * @param options The options, or NULL for the defaults.
 * @param effects Receives a table of estimates with the further columns "event_time" and "rows".
 * @param pre_trend Receives the F test that all effects before adoption are 0: one row of
 *     "statistic", "numerator_df", "denominator_df" and "p_value"; may be NULL.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_panel_estimate_event_study(const rtree_matrix *moments,
                                                        const rtree_options *options,
                                                        rtree_table **effects,
                                                        rtree_table **pre_trend, rtree_error *err);

/* ---- Policies -------------------------------------------------------------------------------- */

/*
 * A policy gives each row an arm: 0 for the control, and 1, 2, ... for the others. The functions
 * that take a forest require a binary or multi-arm treatment without an instrument, and accept a
 * NULL forest as the treatment effect summaries do. `costs` is in the outcome's units unless it is
 * compared with a budget. It has 1 row or one for each row of the data, and 1 column or one for
 * each arm besides the control, which costs nothing.
 */

/**
 * A doubly robust score of each training row's outcome under each arm, minus the arm's cost. The
 * table has a column for each arm, with the control first. A row that the summaries exclude is NaN.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param costs The costs, or NULL for none.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the table.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_compute_rewards(const rtree_forest *forest,
                                                    const rtree_data *data,
                                                    const rtree_matrix *costs,
                                                    const rtree_options *options, rtree_table **out,
                                                    rtree_error *err);

/**
 * Fits the tree whose actions have the largest total reward. The role "outcome" holds the rewards:
 * a column for each arm, with the control first. The arms take their labels from the role
 * "treatment" if it has one for each, or else from the outcome's names. The tree is exactly optimal
 * up to a `max_depth` of 3; the default is 2. Its outputs are each arm's mean reward minus the
 * control's. It reads the options max_depth, min_leaf, columns, search_depth, split_points,
 * max_search_steps and honesty.
 *
 * @param data The features and the rewards.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the tree.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_tree_fit_policy(const rtree_data *data, const rtree_options *options,
                                             rtree_tree **out, rtree_error *err);

/**
 * The arm that a policy tree gives to each row of `x`.
 *
 * @param tree A tree from rtree_tree_fit_policy or rtree_forest_learn_policy.
 * @param x The query points.
 * @param options The options, or NULL for the defaults.
 * @param actions Receives one arm index for each row.
 * @param capacity The number of elements in `actions`.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_tree_predict_actions(const rtree_tree *tree, const rtree_matrix *x,
                                                  const rtree_options *options, int32_t *actions,
                                                  int64_t capacity, rtree_error *err);

/**
 * The mean outcome, net of costs, under a policy that was not learned from these rows' outcomes.
 * The first row of this table of estimates is that mean. The next are its paired differences from
 * giving every row arm 0, arm 1, and so on, and then from a second policy if `actions` has two
 * columns. The further column "disagreement" is the fraction of rows whose two arms differ.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param actions The arm index of each training row, under each of one or two policies.
 * @param costs The costs, or NULL for none.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the table.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_estimate_policy_value(
    const rtree_forest *forest, const rtree_data *data, const rtree_matrix *actions,
    const rtree_matrix *costs, const rtree_options *options, rtree_table **out, rtree_error *err);

/**
 * Fits a policy tree to the rewards of the training rows, and estimates its value by cross-fitting:
 * each of `folds` folds is evaluated under a tree that was fitted to the other folds. The options
 * of rtree_tree_fit_policy apply to these trees, and are not inherited from the forest.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param costs The costs, or NULL for none.
 * @param options The options, or NULL for the defaults.
 * @param value Receives a table as that of rtree_forest_estimate_policy_value.
 * @param tree Receives the tree of all rows.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_learn_policy(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_matrix *costs,
                                                 const rtree_options *options, rtree_table **value,
                                                 rtree_tree **tree, rtree_error *err);

/**
 * The cost-aware Qini curve: the gain in mean outcome over treating no one, when each budget is
 * spent as rtree_forest_compute_allocation spends it. This table of estimates has the further
 * columns "rule" and "budget". Two rules give the rows of rule 0, of rule 1 and, as rule 2, of the
 * first less the second. Standard errors come from `replicates` half-samples.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param effects Each training row's estimated effect of each arm besides the control, followed by
 *     those of a second rule if there is one. They must not depend on these rows' outcomes.
 * @param costs The costs, which must not be negative.
 * @param budgets Mean costs per row, or NULL for 21 from 0 to the most that a rule can spend.
 * @param budget_count The number of elements in `budgets`.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the table.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_allocate_budget(
    const rtree_forest *forest, const rtree_data *data, const rtree_matrix *effects,
    const rtree_matrix *costs, const double *budgets, int64_t budget_count,
    const rtree_options *options, rtree_table **out, rtree_error *err);

/**
 * The allocation with the largest mean of `effects` whose mean cost is at most `budget`. It gives
 * each row's probability of each arm, which is 0 or 1 except for the rows at the budget's margin.
 * A row of weight 0, or outside the role "subset", gets the control.
 *
 * @param forest A forest whose options apply, or NULL.
 * @param data Any rows; only their weights, clusters and subset are read.
 * @param effects Each row's estimated effect of each arm besides the control.
 * @param costs The costs, which must not be negative.
 * @param budget The mean cost per row.
 * @param options The options, or NULL for the defaults.
 * @param probabilities Receives rows x arms values, with the control first.
 * @param capacity The number of elements in `probabilities`.
 * @param err Receives the message; may be NULL.
 * @since 1.1
 */
RTREE_API rtree_status rtree_forest_compute_allocation(
    const rtree_forest *forest, const rtree_data *data, const rtree_matrix *effects,
    const rtree_matrix *costs, double budget, const rtree_options *options, double *probabilities,
    int64_t capacity, rtree_error *err);

/* ---- Explaining a forest --------------------------------------------------------------------- */

/**
 * A row for each column of x: its "importance", a fraction that favours shallow splits, and then
 * how many splits of all rounds use it at each depth: "depth_0" (the root), "depth_1" and so on,
 * for the option `importance_depth`.
 *
 * @param forest The forest.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_split_frequencies(const rtree_forest *forest,
                                                      const rtree_options *options,
                                                      rtree_table **out, rtree_error *err);

/**
 * A row for each of the option `columns`: the "importance", which is the rise in out-of-bag loss
 * when that column is shuffled, and its "std_error". The loss is the score's own, so for a causal
 * forest this finds what changes the effect. `data` is the training data, and may have a subset.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_permutation_importance(const rtree_forest *forest,
                                                           const rtree_data *data,
                                                           const rtree_options *options,
                                                           rtree_table **out, rtree_error *err);

/**
 * The mean prediction over the rows of `data` (any data, with its weights and subset) when the
 * option `columns` are set to each row of `grid`. A NULL grid crosses the levels or `grid_points`
 * quantiles of those columns. The table has the grid's columns, and then one for each output.
 *
 * @param forest The forest.
 * @param data The rows to average over.
 * @param grid The values to set the features to, or NULL.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_partial_dependence(const rtree_forest *forest,
                                                       const rtree_data *data,
                                                       const rtree_matrix *grid,
                                                       const rtree_options *options,
                                                       rtree_table **out, rtree_error *err);

/**
 * Exact TreeSHAP values for a mean, probability or boosted forest, as rows of x, by outputs, by
 * columns + 1. The last value for each output is the baseline, and the values sum to the
 * prediction. A column that is left out is averaged over the rows of `background` (any data, with
 * its weights and subset; usually the training data) that reach each split.
 *
 * @param forest The forest.
 * @param background The rows that omitted features are averaged over.
 * @param x The query points: one row for each, with the features of the fit.
 * @param options The options, or NULL for the defaults.
 * @param values Receives the SHAP values.
 * @param capacity The number of elements that each result buffer can hold.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_shap(const rtree_forest *forest, const rtree_data *background,
                                         const rtree_matrix *x, const rtree_options *options,
                                         double *values, int64_t capacity, rtree_error *err);

/**
 * Returns the number of trees that add up to one booster; 1 for a random forest.
 *
 * @param forest The forest.
 * @since 1.0
 */
RTREE_API int64_t rtree_forest_chain_length(const rtree_forest *forest);

/**
 * One tree of a forest, as a tree of its own. `data` is the training data. A random forest's tree
 * is estimated on the rows that estimate it in the forest. In a boosted forest the option `stage`,
 * below rtree_forest_chain_length, picks a tree of booster `index`; its estimates are what it adds
 * to that booster, with no standard errors, and its counts and variances are those of the rows that
 * the booster drew.
 *
 * @param forest The forest.
 * @param data The training data.
 * @param index The index of the tree or booster, below rtree_forest_trees().
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_tree_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_tree(const rtree_forest *forest, const rtree_data *data,
                                         int64_t index, const rtree_options *options,
                                         rtree_tree **out, rtree_error *err);

/* ---- Survival -------------------------------------------------------------------------------- */

/**
 * Gets the times that a survival forest's outputs refer to, unless a prediction sets the option
 * `times`.
 *
 * @param forest The forest.
 * @param times Receives the times. Borrowed: valid until the model is freed.
 * @param count Receives the number of times.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_forest_survival_times(const rtree_forest *forest, const double **times,
                                                   int64_t *count, rtree_error *err);

/**
 * Gets the times that a survival tree's outputs refer to, unless a prediction sets the option
 * `times`.
 *
 * @param tree The tree.
 * @param times Receives the times. Borrowed: valid until the model is freed.
 * @param count Receives the number of times.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_tree_survival_times(const rtree_tree *tree, const double **times,
                                                 int64_t *count, rtree_error *err);

/**
 * Gets the times that a survival kernel's outputs refer to, unless a prediction sets the option
 * `times`.
 *
 * @param kernel The kernel estimator.
 * @param times Receives the times. Borrowed: valid until the model is freed.
 * @param count Receives the number of times.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_kernel_survival_times(const rtree_kernel *kernel, const double **times,
                                                   int64_t *count, rtree_error *err);

/* ---- Time series ----------------------------------------------------------------------------- */

/**
 * The design for forecasting `horizon` steps ahead from the last `lags` values. `series` has a row
 * for each time and k columns. The table has a row for each time from lags - 1 on. Its first k
 * columns are the values `horizon` steps later; the next k are those at that time, the next k one
 * step before, and so on. The last `horizon` rows have NaN outcomes: they are the points to
 * forecast. Fit the others with the option `block_length`.
 *
 * @param series The time series.
 * @param lags The number of past values in each row.
 * @param horizon The number of steps ahead.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_series_lag(const rtree_matrix *series, int64_t lags, int64_t horizon,
                                        rtree_table **out, rtree_error *err);

/* ---- Error from data ------------------------------------------------------------------------- */

/* These read the outcome and the weights of `data`, and never its features.
 * docs/error-evaluation.md has the formulas of this section and the next two. */

/**
 * The sample integrated squared error of the cell means. `cells` has one column: rows with equal
 * values share a cell. It estimates the ISE of a partition that was chosen without these outcomes,
 * and is too small otherwise. A cell with only one row is an error.
 *
 * @param data The outcome and weights.
 * @param cells The cell label of each row.
 * @param options The options, or NULL for the defaults.
 * @param sise Receives the sample integrated squared error.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_sise(const rtree_data *data, const rtree_matrix *cells,
                                       const rtree_options *options, double *sise,
                                       rtree_error *err);

/**
 * The mean squared error of one model's predictions, from any source, over a test set: an estimate
 * of its ISE. `predictions` has the shape of the outcome, and the table a row for each of its
 * columns: ise, std_error (which honours clusters).
 *
 * @param data The outcome, weights and clusters of the test set.
 * @param predictions The predictions.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_test_ise(const rtree_data *data, const rtree_matrix *predictions,
                                           const rtree_options *options, rtree_table **out,
                                           rtree_error *err);

/**
 * The MSE at each test row over training sets. `predictions` has a column for each of two or more
 * fits to independent training sets. The table has a row for each test row: mse, its std_error, and
 * its parts squared_bias (which includes the noise in the outcome) and variance.
 *
 * @param data The outcome of the test set.
 * @param predictions The predictions.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_test_mse(const rtree_data *data, const rtree_matrix *predictions,
                                           const rtree_options *options, rtree_table **out,
                                           rtree_error *err);

/* ---- Exact error under a known distribution -------------------------------------------------- */

/** Writes m(x), sigma^2(x) and the density f(x) to values[0], values[1] and values[2]. For a binary
 * outcome, sigma^2 = m (1 - m). It runs on the calling thread; a nonzero return fails the call. */
typedef int32_t (*rtree_population_fn)(void *context, const double *x, double *values);

/**
 * The moments of cells, by adaptive quadrature in 1 to 4 dimensions. `lower` and `upper` are cells
 * x dimensions, as from rtree_tree_boxes. `support`, unless it is NULL, is a box to cut them to:
 * its two rows are the lower and the upper corner. The cells must then be finite, and the density
 * must integrate to 1 over them. Columns: probability; mean and variance of Y in the cell; noise,
 * the mean of sigma^2(X) in it.
 *
 * @param population The callback that describes the distribution.
 * @param context Passed unchanged to the callback.
 * @param lower The lower corner of each cell.
 * @param upper The upper corner of each cell.
 * @param support The bounding box, or NULL.
 * @param options The options, or NULL for the defaults.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_moments(rtree_population_fn population, void *context,
                                          const rtree_matrix *lower, const rtree_matrix *upper,
                                          const rtree_matrix *support, const rtree_options *options,
                                          rtree_table **out, rtree_error *err);

/* In rtree_risk_ise, rtree_risk_mse and rtree_risk_mise, `moments` has those four columns, or the
 * first three, in which case noise is taken as 0. Each gives a table with the columns total, noise,
 * squared_bias, variance, and excess, which is the total without the noise, and the error of a
 * probability for a binary outcome. */

/**
 * ISE, in one row, of one prediction for each cell.
 *
 * @param moments The moments of each cell, as from rtree_risk_moments.
 * @param predictions The predictions.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_ise(const rtree_matrix *moments, const rtree_matrix *predictions,
                                      rtree_table **out, rtree_error *err);

/**
 * MSE of the cell means of `rows` training rows, at each row of `points`: cell, m(x), sigma^2(x).
 *
 * @param moments The moments of each cell, as from rtree_risk_moments.
 * @param rows The number of training rows.
 * @param points The points at which to evaluate the MSE.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_mse(const rtree_matrix *moments, int64_t rows,
                                      const rtree_matrix *points, rtree_table **out,
                                      rtree_error *err);

/**
 * MISE, in one row, of the cell means of `rows` training rows.
 *
 * @param moments The moments of each cell, as from rtree_risk_moments.
 * @param rows The number of training rows.
 * @param out Receives the result; free it with rtree_table_free.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_mise(const rtree_matrix *moments, int64_t rows, rtree_table **out,
                                       rtree_error *err);

/* ---- Asymptotic error and optimal widths ----------------------------------------------------- */

/* These describe one point x, with `rows` training rows, noise = sigma^2(x) and density = f(x).
 * Where the derivative is 0 no width is too wide, and the optimal one is infinite. */

/**
 * The MSE, noise included, in a cell with sides `widths`. An offset is (the cell's centre - x) /
 * its side, from -1/2 to 1/2; NULL offsets give the average over the cell.
 *
 * @param rows The number of training rows.
 * @param noise The conditional variance sigma^2(x).
 * @param density The density f(x).
 * @param gradient The gradient of m at x, of length `dimensions`.
 * @param widths The sides of the cell.
 * @param offsets The offset in each dimension, or NULL.
 * @param dimensions The number of features.
 * @param mse Receives the mean squared error.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_asymptotic_mse(int64_t rows, double noise, double density,
                                                 const double *gradient, const double *widths,
                                                 const double *offsets, int64_t dimensions,
                                                 double *mse, rtree_error *err);

/**
 * The sides that minimise that average. No side exceeds its entry of `ranges`, which may be NULL if
 * no entry of the gradient is 0, or in one dimension.
 *
 * @param rows The number of training rows.
 * @param noise The conditional variance sigma^2(x).
 * @param density The density f(x).
 * @param gradient The gradient of m at x, of length `dimensions`.
 * @param ranges The maximum side in each dimension, or NULL.
 * @param dimensions The number of features.
 * @param widths Receives the sides.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_cell_sides(int64_t rows, double noise, double density,
                                             const double *gradient, const double *ranges,
                                             int64_t dimensions, double *widths, rtree_error *err);

/**
 * The width that minimises the MSE at one offset, in one dimension.
 *
 * @param rows The number of training rows.
 * @param noise The conditional variance sigma^2(x).
 * @param density The density f(x).
 * @param slope The derivative at x.
 * @param offset The offset of the cell's centre from x, as a fraction of its width.
 * @param width Receives the width.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_cell_width(int64_t rows, double noise, double density,
                                             double slope, double offset, double *width,
                                             rtree_error *err);

/**
 * For an m with a Lipschitz constant: the width that minimises the bound on MSE, and that bound.
 *
 * @param rows The number of training rows.
 * @param noise The conditional variance sigma^2(x).
 * @param density The density f(x).
 * @param constant The Lipschitz constant of m.
 * @param width Receives the width.
 * @param bound Receives the bound on the MSE.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_lipschitz_width(int64_t rows, double noise, double density,
                                                  double constant, double *width, double *bound,
                                                  rtree_error *err);

/**
 * The bandwidth of a local linear fit, where m''(x) = curvature. `kernel` is "gaussian" (a standard
 * deviation), or "epanechnikov", "uniform" or "triangle" (a half-width).
 *
 * @param kernel The name of the kernel shape.
 * @param rows The number of training rows.
 * @param noise The conditional variance sigma^2(x).
 * @param density The density f(x).
 * @param curvature The second derivative of m at x.
 * @param bandwidth Receives the bandwidth.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_kernel_bandwidth(const char *kernel, int64_t rows, double noise,
                                                   double density, double curvature,
                                                   double *bandwidth, rtree_error *err);

/**
 * The width of a histogram's bin, where f'(x) = slope.
 *
 * @param rows The number of training rows.
 * @param density The density f(x).
 * @param slope The derivative at x.
 * @param width Receives the width.
 * @param err Receives the message; may be NULL.
 * @since 1.0
 */
RTREE_API rtree_status rtree_risk_histogram_width(int64_t rows, double density, double slope,
                                                  double *width, rtree_error *err);

#ifdef __cplusplus
}
#endif

#endif
