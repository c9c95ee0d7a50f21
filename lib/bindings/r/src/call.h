/* One call of a library function from R.
 *
 * A call has three phases: converting the arguments, running the function, and converting the
 * results. R may unwind the stack in the first and the last, so the call_context owns every handle
 * and a cleanup handler frees them. In the second, callbacks.c defers any unwinding. */
#ifndef RTREESTATS_CALL_H
#define RTREESTATS_CALL_H

#define R_NO_REMAP
#include <R.h>
#include <R_ext/Rdynload.h>
#include <Rinternals.h>
#include <rtree/rtree.h>

typedef enum slot_type : uint8_t {
    SLOT_EMPTY,
    /* Inputs. */
    SLOT_DATA,
    SLOT_OPTIONS,
    /* Outputs. */
    SLOT_FOREST,
    SLOT_TREE,
    SLOT_KERNEL,
    SLOT_TABLE,
    SLOT_TEXT,
    SLOT_WEIGHTS,
    SLOT_INTEGER,
    SLOT_BORROWED_MATRIX,
    SLOT_BORROWED_VECTOR
} slot_type;

/* The C value of one argument. */
typedef struct argument_slot {
    slot_type type;
    union {
        void *handle;
        rtree_data *data;
        rtree_options *options;
        rtree_forest *forest;
        rtree_tree *tree;
        rtree_kernel *kernel;
        rtree_table *table;
        rtree_buffer *text;
        rtree_weights *weights;
        const double *vector;
    };
    int64_t integer; /* also the length of `vector` */
    rtree_matrix matrix;
    rtree_sparse sparse;
} argument_slot;

static constexpr int MAX_ARGUMENT_COUNT = 8;

typedef struct call_context {
    SEXP arguments;
    SEXP results;     /* a list with the length and names of `arguments` */
    SEXP temporaries; /* a protected pairlist of objects that must outlive the call */
    SEXP progress_function, population_function;
    int64_t population_dimension;
    SEXP continuation; /* the jump that a callback deferred, if is_unwinding */
    bool is_unwinding;
    rtree_status status;
    rtree_error error;
    argument_slot slots[MAX_ARGUMENT_COUNT];
} call_context;

/* arguments.c: each function converts arguments[index], and maps NULL to nullptr. */
SEXP get_argument(const call_context *call, int index);
int64_t get_integer(const call_context *call, int index);
const char *get_text(const call_context *call, int index);
const double *get_vector(const call_context *call, int index);
const rtree_matrix *get_matrix(call_context *call, int index);
const rtree_data *get_data(call_context *call, int index);
const rtree_options *get_options(call_context *call, int index);
const void *get_model(call_context *call, int index, slot_type type);
const rtree_forest *const *get_forests(call_context *call, int index);

/* results.c: an output is nullptr if its argument is NULL. */
/* The argument is the length of the array. */
void *allocate_array_output(call_context *call, int index, SEXPTYPE type);
argument_slot *get_output_slot(call_context *call, int index, slot_type type);
void convert_outputs(call_context *call);
void free_slots(call_context *call);
SEXP convert_integer(int64_t value);
SEXP convert_text(const char *text);
SEXP convert_options(const rtree_options *options);
SEXP convert_schema(const rtree_schema *schema);
/* Signals an R condition of class rtree_error unless call->status is RTREE_OK. */
void check_status(call_context *call);

/* model.c */
void register_model_class(DllInfo *dll);
/* Moves slot->handle into a new model vector. */
SEXP adopt_model(argument_slot *slot);
/* Returns the handle of a model vector, or of a raw vector with a serialized model. */
const void *get_model_handle(call_context *call, SEXP model, slot_type type);
void free_model(slot_type type, void *handle);
/* Records that a model took `cpu_seconds` to create, and may run the garbage collector. */
void record_model_cost(double cpu_seconds);

/* callbacks.c: `context` is the call_context. */
int32_t report_progress(void *context, const char *phase, int64_t done, int64_t total);
/* Makes arguments[index] the R function that the result calls with `dimension` coordinates. */
rtree_population_fn get_population_callback(call_context *call, int index, int64_t dimension);

#endif
