/* A model is an ALTREP raw vector whose elements are its serialized bytes. They are only computed
 * when R reads them, so a fit pays nothing for saveRDS() and for parallel's transfers.
 *
 * data1 is an external pointer to the handle, tagged with its slot_type; the address is null until
 * the first use after readRDS(). data2 is the bytes, or NULL. */
#include "call.h"

#include <R_ext/Altrep.h>
#include <string.h>
#include <time.h>

static R_altrep_class_t model_class;

void free_model(slot_type type, void *handle)
{
    if (type == SLOT_FOREST)
        rtree_forest_free(handle);
    else if (type == SLOT_TREE)
        rtree_tree_free(handle);
    else if (type == SLOT_KERNEL)
        rtree_kernel_free(handle);
}

static slot_type get_model_type(SEXP pointer)
{
    return (slot_type)Rf_asInteger(R_ExternalPtrTag(pointer));
}

static void finalize_model(SEXP pointer)
{
    free_model(get_model_type(pointer), R_ExternalPtrAddr(pointer));
    R_ClearExternalPtr(pointer);
}

static SEXP create_model(slot_type type, SEXP bytes)
{
    SEXP tag = PROTECT(Rf_ScalarInteger(type));
    SEXP pointer = PROTECT(R_MakeExternalPtr(nullptr, tag, R_NilValue));
    R_RegisterCFinalizerEx(pointer, finalize_model, TRUE);
    SEXP model = R_new_altrep(model_class, pointer, bytes);
    MARK_NOT_MUTABLE(model); /* An assignment then edits a plain copy of the bytes. */
    UNPROTECT(2);
    return model;
}

SEXP adopt_model(argument_slot *slot)
{
    SEXP model = create_model(slot->type, R_NilValue);
    R_SetExternalPtrAddr(R_altrep_data1(model), slot->handle);
    slot->handle = nullptr;
    return model;
}

static void *load_handle(call_context *call, SEXP bytes, slot_type type)
{
    const Rbyte *source = RAW_RO(bytes);
    int64_t size = XLENGTH(bytes);
    argument_slot slot = {};
    call->status =
        type == SLOT_FOREST ? rtree_forest_load_buffer(source, size, &slot.forest, &call->error)
        : type == SLOT_TREE ? rtree_tree_load_buffer(source, size, &slot.tree, &call->error)
                            : rtree_kernel_load_buffer(source, size, &slot.kernel, &call->error);
    check_status(call);
    return slot.handle;
}

const void *get_model_handle(call_context *call, SEXP model, slot_type type)
{
    /* Version 2 of R's serialization, and a copy, give a plain raw vector. */
    if (!R_altrep_inherits(model, model_class) || get_model_type(R_altrep_data1(model)) != type) {
        model = create_model(type, model);
        SETCDR(call->temporaries, Rf_cons(model, CDR(call->temporaries)));
    }
    SEXP pointer = R_altrep_data1(model);
    if (!R_ExternalPtrAddr(pointer))
        R_SetExternalPtrAddr(pointer, load_handle(call, R_altrep_data2(model), type));
    return R_ExternalPtrAddr(pointer);
}

static SEXP copy_buffer(void *buffer)
{
    SEXP bytes = Rf_allocVector(RAWSXP, rtree_buffer_size(buffer));
    memcpy(RAW(bytes), rtree_buffer_bytes(buffer), (size_t)XLENGTH(bytes));
    return bytes;
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

static SEXP serialize_model(SEXP model)
{
    if (!Rf_isNull(R_altrep_data2(model)))
        return R_altrep_data2(model);
    slot_type type = get_model_type(R_altrep_data1(model));
    const void *handle = R_ExternalPtrAddr(R_altrep_data1(model));
    rtree_buffer *buffer = nullptr;
    rtree_error error;
    if (type == SLOT_FOREST ? rtree_forest_save_buffer(handle, &buffer, &error)
        : type == SLOT_TREE ? rtree_tree_save_buffer(handle, &buffer, &error)
                            : rtree_kernel_save_buffer(handle, &buffer, &error))
        Rf_error("%s", error.message);
    return R_ExecWithCleanup(copy_buffer, buffer, free_buffer, buffer);
}

static SEXP get_cached_bytes(SEXP model)
{
    R_set_altrep_data2(model, serialize_model(model));
    return R_altrep_data2(model);
}

static R_xlen_t get_length(SEXP model)
{
    return XLENGTH(get_cached_bytes(model));
}

static void *get_elements(SEXP model, [[maybe_unused]] Rboolean is_writable)
{
    return RAW(get_cached_bytes(model));
}

static SEXP get_serialized_state(SEXP model)
{
    return Rf_cons(R_ExternalPtrTag(R_altrep_data1(model)), serialize_model(model));
}

static SEXP restore_model([[maybe_unused]] SEXP class, SEXP state)
{
    return create_model((slot_type)Rf_asInteger(CAR(state)), CDR(state));
}

void register_model_class(DllInfo *dll)
{
    model_class = R_make_altraw_class("rtree_model", "rtreestats", dll);
    R_set_altrep_Length_method(model_class, get_length);
    R_set_altvec_Dataptr_method(model_class, get_elements);
    R_set_altrep_Serialized_state_method(model_class, get_serialized_state);
    R_set_altrep_Unserialize_method(model_class, restore_model);
}

/* R does not count a handle's memory, so a loop of fits could exhaust it between two collections.
 * CPU time bounds what the fits have allocated. The interval keeps the collections under 2% of it.
 */
void record_model_cost(double cpu_seconds)
{
    static constexpr double MIN_INTERVAL_SECONDS = 5;
    static constexpr double INTERVAL_PER_COLLECTION_SECOND = 50;
    static double remaining_seconds = MIN_INTERVAL_SECONDS;
    remaining_seconds -= cpu_seconds;
    if (remaining_seconds > 0)
        return;
    clock_t start = clock();
    R_gc();
    remaining_seconds = MIN_INTERVAL_SECONDS +
                        INTERVAL_PER_COLLECTION_SECOND * (double)(clock() - start) / CLOCKS_PER_SEC;
}
