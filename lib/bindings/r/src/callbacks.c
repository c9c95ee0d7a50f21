/* The library's callbacks into R. An error, an interrupt or any other jump stops at the callback,
 * which fails the call. The jump resumes after the library has returned. */
#include <setjmp.h>
#include <string.h>

#include "call.h"

static void stop_unwinding(void *destination, Rboolean is_jumping)
{
    if (is_jumping)
        longjmp(*(jmp_buf *)destination, 1);
}

/* Returns 1 if `body` or an earlier callback did not return normally, and otherwise 0. */
static int32_t run_protected(call_context *call, SEXP (*body)(void *), void *request)
{
    if (call->is_unwinding)
        return 1;
    jmp_buf destination;
    if (setjmp(destination)) {
        call->is_unwinding = true;
        return 1;
    }
    R_UnwindProtect(body, request, stop_unwinding, &destination, call->continuation);
    return 0;
}

typedef struct progress_request {
    SEXP function;
    const char *phase;
    int64_t done, total;
} progress_request;

static SEXP run_progress_function(void *context)
{
    const progress_request *request = context;
    R_CheckUserInterrupt();
    if (!request->function)
        return R_NilValue;
    SEXP expression = PROTECT(Rf_lang4(request->function, R_NilValue, R_NilValue, R_NilValue));
    SETCADR(expression, convert_text(request->phase));
    SETCADDR(expression, convert_integer(request->done));
    SETCADDDR(expression, convert_integer(request->total));
    Rf_eval(expression, R_GlobalEnv);
    UNPROTECT(1);
    return R_NilValue;
}

int32_t report_progress(void *context, const char *phase, int64_t done, int64_t total)
{
    call_context *call = context;
    return run_protected(call, run_progress_function,
                         &(progress_request){call->progress_function, phase, done, total});
}

typedef struct population_request {
    const call_context *call;
    const double *x;
    double *values;
} population_request;

static SEXP run_population_function(void *context)
{
    const population_request *request = context;
    SEXP x = PROTECT(Rf_allocVector(REALSXP, request->call->population_dimension));
    memcpy(REAL(x), request->x, (size_t)XLENGTH(x) * sizeof(double));
    SEXP expression = PROTECT(Rf_lang2(request->call->population_function, x));
    SEXP values = PROTECT(Rf_eval(expression, R_GlobalEnv));
    if (!Rf_isNumeric(values) || XLENGTH(values) != 3)
        Rf_error("population must return 3 numbers: the mean, the variance and the density");
    memcpy(request->values, REAL_RO(Rf_coerceVector(values, REALSXP)), 3 * sizeof(double));
    UNPROTECT(3);
    return R_NilValue;
}

static int32_t evaluate_population(void *context, const double *x, double *values)
{
    return run_protected(context, run_population_function,
                         &(population_request){context, x, values});
}

rtree_population_fn get_population_callback(call_context *call, int index, int64_t dimension)
{
    call->population_function = get_argument(call, index);
    call->population_dimension = dimension;
    return evaluate_population;
}
