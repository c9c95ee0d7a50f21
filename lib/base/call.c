#include "base/call.h"

#include <stdatomic.h>

#include "base/cores.h"
#include "base/memory_meter.h"

/* The library's only mutable variable with static or thread storage. It is nullptr whenever the
 * host's code runs: between calls and during callbacks. */
static thread_local rt_call *rt_current_call;

void rt_begin_call(rt_call *call, rtree_error *err)
{
    rt_call *parent = call->parent = rt_current_call;
    rt_current_call = call;
    call->root = parent ? parent->root : call;
    call->budget = parent ? parent->budget : nullptr;
    call->meter = parent ? parent->meter : nullptr;
    call->core_count = 0;
    if (!parent)
        rt_reset_float_environment(&call->host_environment);
    if (err)
        err->message[0] = '\0';
}

void rt_end_call(rt_call *call)
{
    rt_current_call = call->parent;
    if (!call->parent)
        rt_restore_float_environment(&call->host_environment);
}

rt_call *rt_suspend_call(void)
{
    rt_call *call = rt_current_call;
    rt_current_call = nullptr;
    if (call)
        rt_restore_float_environment(&call->root->host_environment);
    return call;
}

void rt_resume_call(rt_call *call)
{
    rt_current_call = call;
    if (call)
        rt_reset_float_environment(&call->root->host_environment);
}

rt_inherited_state rt_get_inherited_state(void)
{
    const rt_call *call = rt_current_call;
    if (call)
        return (rt_inherited_state){call->budget, call->root->host_environment};
    rt_inherited_state state = {};
    rt_reset_float_environment(&state.host_environment);
    rt_restore_float_environment(&state.host_environment);
    return state;
}

void rt_begin_worker_call(rt_call *call, const rt_inherited_state *state)
{
    rt_begin_call(call, nullptr);
    call->budget = state->budget;
    call->host_environment = state->host_environment;
}

int rt_get_call_core_count(void)
{
    if (!rt_current_call)
        return rt_count_available_cores();
    rt_call *root = rt_current_call->root;
    if (root->core_count == 0)
        root->core_count = rt_count_available_cores();
    return root->core_count;
}

static rt_memory_budget *get_budget(void)
{
    return rt_current_call ? rt_current_call->budget : nullptr;
}

void rt_limit_call_memory(int64_t max_bytes)
{
    rt_call *call = rt_current_call;
    if (!call || call->budget || max_bytes == 0)
        return;
    call->own_budget = (rt_memory_budget){.max_bytes = max_bytes};
    call->budget = &call->own_budget;
}

void rt_set_memory_meter(rt_memory_meter *meter)
{
    if (rt_current_call)
        rt_current_call->meter = meter;
}

rt_memory_meter *rt_get_memory_meter(void)
{
    return rt_current_call ? rt_current_call->meter : nullptr;
}

static bool charge_budget(int64_t bytes)
{
    rt_memory_budget *budget = get_budget();
    if (!budget)
        return true;
    int64_t used_bytes = budget->used_bytes;
    while (bytes <= budget->max_bytes - (used_bytes > 0 ? used_bytes : 0))
        if (atomic_compare_exchange_weak(&budget->used_bytes, &used_bytes, used_bytes + bytes))
            return true;
    budget->is_exceeded = true;
    return false;
}

bool rt_reserve_call_memory(int64_t bytes)
{
    if (!charge_budget(bytes))
        return false;
    rt_add_metered_bytes((rt_metered_bytes){.linear = bytes});
    return true;
}

void rt_release_call_memory(int64_t bytes)
{
    rt_add_metered_bytes((rt_metered_bytes){.linear = -bytes});
    rt_memory_budget *budget = get_budget();
    if (budget)
        budget->used_bytes -= bytes;
}

int64_t rt_get_exceeded_memory_limit(void)
{
    const rt_memory_budget *budget = get_budget();
    return budget && budget->is_exceeded ? budget->max_bytes : 0;
}
