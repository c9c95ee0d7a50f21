/* The package's only entry point, which runs a function of functions.def by name. */
#include <string.h>
#include <time.h>

#include "call.h"

/* C evaluates all of these before it enters the library. */
#define FOREST(i) get_model(call, i, SLOT_FOREST)
#define TREE(i) get_model(call, i, SLOT_TREE)
#define KERNEL(i) get_model(call, i, SLOT_KERNEL)
#define FORESTS(i) get_forests(call, i), COUNT(i)
#define DATA(i) get_data(call, i)
#define OPTIONS(i) get_options(call, i)
#define MATRIX(i) get_matrix(call, i)
#define VECTOR(i) get_vector(call, i)
#define COUNT(i) Rf_xlength(get_argument(call, i))
#define INT(i) get_integer(call, i)
#define NUMBER(i) Rf_asReal(get_argument(call, i))
#define TEXT(i) get_text(call, i)
#define POPULATION(i, box) get_population_callback(call, i, Rf_ncols(get_argument(call, box))), call
#define OUT_DOUBLES(i) allocate_array_output(call, i, REALSXP)
#define OUT_INTEGERS(i) allocate_array_output(call, i, INTSXP)
#define OUT(i, type, field) (get_output_slot(call, i, type) ? &call->slots[i].field : nullptr)
#define OUT_FOREST(i) OUT(i, SLOT_FOREST, forest)
#define OUT_TREE(i) OUT(i, SLOT_TREE, tree)
#define OUT_KERNEL(i) OUT(i, SLOT_KERNEL, kernel)
#define OUT_TABLE(i) OUT(i, SLOT_TABLE, table)
#define OUT_TEXT(i) OUT(i, SLOT_TEXT, text)
#define OUT_WEIGHTS(i) OUT(i, SLOT_WEIGHTS, weights)
#define OUT_INT(i) OUT(i, SLOT_INTEGER, integer)
#define OUT_MATRIX(i) OUT(i, SLOT_BORROWED_MATRIX, matrix)
#define OUT_VECTOR(i) OUT(i, SLOT_BORROWED_VECTOR, vector), &call->slots[i].integer

#define CALL(name, ...)                                         \
    static void run_##name(call_context *call)                  \
    {                                                           \
        call->status = rtree_##name(__VA_ARGS__, &call->error); \
    }
#define GET(name, type, ...)                                                         \
    static void run_##name(call_context *call)                                       \
    {                                                                                \
        SET_VECTOR_ELT(call->results, 0, convert_##type(rtree_##name(__VA_ARGS__))); \
    }
#include "functions.def"
#undef CALL
#undef GET

typedef struct library_function {
    const char *name;
    void (*run)(call_context *call);
} library_function;

static const library_function functions[] = {
#define CALL(name, ...) {#name, run_##name},
#define GET CALL
#include "functions.def"
};

static const library_function *find_function(const char *name)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    Rf_error("functions.def does not list %s", name);
}

/* Signals an error, or a warning if the status is RTREE_OK. */
static void signal_message(const call_context *call)
{
    SEXP package_name = PROTECT(Rf_mkString("rtreestats"));
    SEXP namespace = PROTECT(R_FindNamespace(package_name));
    SEXP expression = PROTECT(Rf_lang3(Rf_install("signal_status"), R_NilValue, R_NilValue));
    SETCADR(expression, convert_integer(call->status));
    SETCADDR(expression, convert_text(call->error.message));
    Rf_eval(expression, namespace);
    UNPROTECT(3);
}

void check_status(call_context *call)
{
    if (call->status != RTREE_OK)
        signal_message(call);
}

typedef struct invocation {
    const library_function *function;
    call_context call;
} invocation;

static SEXP run_invocation(void *context)
{
    invocation *current = context;
    call_context *call = &current->call;
    current->function->run(call);
    if (call->is_unwinding)
        R_ContinueUnwind(call->continuation);
    check_status(call);
    convert_outputs(call);
    return R_NilValue;
}

static void clean_up_call(void *call)
{
    free_slots(call);
}

static bool has_forest_output(const call_context *call)
{
    for (int i = 0; i < MAX_ARGUMENT_COUNT; i++)
        if (call->slots[i].type == SLOT_FOREST)
            return true;
    return false;
}

static SEXP call_function(SEXP name, SEXP arguments)
{
    invocation current = {find_function(CHAR(STRING_ELT(name, 0))), {.arguments = arguments}};
    call_context *call = &current.call;
    call->results = PROTECT(Rf_allocVector(VECSXP, Rf_length(arguments) + !Rf_length(arguments)));
    Rf_setAttrib(call->results, R_NamesSymbol, Rf_getAttrib(arguments, R_NamesSymbol));
    call->temporaries = PROTECT(Rf_cons(R_NilValue, R_NilValue));
    call->continuation = PROTECT(R_MakeUnwindCont());
    clock_t start = clock();
    R_ExecWithCleanup(run_invocation, &current, clean_up_call, call);
    if (has_forest_output(call) || !Rf_isNull(CDR(call->temporaries)))
        record_model_cost((double)(clock() - start) / CLOCKS_PER_SEC);
    if (call->error.message[0] != '\0')
        signal_message(call);
    UNPROTECT(3);
    return call->results;
}

[[gnu::visibility("default")]] void R_init_rtreestats(DllInfo *dll)
{
    static const R_CallMethodDef methods[] = {
        {"call_function", (DL_FUNC)(void (*)(void))call_function, 2}, {}};
    R_registerRoutines(dll, nullptr, methods, nullptr, nullptr);
    R_useDynamicSymbols(dll, FALSE);
    R_forceSymbols(dll, TRUE);
    register_model_class(dll);
}
