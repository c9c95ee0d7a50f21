/* The boundary between the host and the library, and the state that lasts for one public call. */
#ifndef RT_BASE_CALL_H
#define RT_BASE_CALL_H

#include "base/float_environment.h"
#include "rtree/rtree.h"

/* The bytes that a call and its worker threads may hold at one time. */
typedef struct rt_memory_budget {
    int64_t max_bytes;
    _Atomic int64_t used_bytes;
    _Atomic bool is_exceeded; /* an allocation was refused */
} rt_memory_budget;

/* One public call on one thread. Only call.c accesses the fields. */
typedef struct rt_call {
    struct rt_call *parent; /* the public call that made this one; nullptr if the host did */
    struct rt_call *root;   /* the outermost call */
    rt_memory_budget *budget, own_budget;
    struct rt_memory_meter *meter; /* see base/memory_meter.h */
    /* Valid in the root. */
    rt_float_environment host_environment;
    int core_count;
} rt_call;

/* The first statement of every public function that has the parameter `err`. Clears the message,
 * and selects the default floating-point environment until the function returns. */
#define RT_BEGIN_CALL()                             \
    [[gnu::cleanup(rt_end_call)]] rt_call rt_call_; \
    rt_begin_call(&rt_call_, err)

/* Evaluates `invocation`, a call of one of the host's functions, in the host's floating-point
 * environment. Public calls that the function makes are independent of the current one. */
#define RT_RUN_CALLBACK(invocation)                 \
    ({                                              \
        rt_call *rt_suspended_ = rt_suspend_call(); \
        int32_t rt_result_ = (invocation);          \
        rt_resume_call(rt_suspended_);              \
        rt_result_;                                 \
    })

void rt_begin_call(rt_call *call, rtree_error *err);
void rt_end_call(rt_call *call);
rt_call *rt_suspend_call(void);
void rt_resume_call(rt_call *call);

/* What a worker thread takes from the call that starts it. */
typedef struct rt_inherited_state {
    rt_memory_budget *budget;
    rt_float_environment host_environment;
} rt_inherited_state;

rt_inherited_state rt_get_inherited_state(void);
/* Begins the call of a worker thread. End it with rt_end_call. */
void rt_begin_worker_call(rt_call *call, const rt_inherited_state *state);

/* Returns rt_count_available_cores(), which it evaluates once in a call. */
int rt_get_call_core_count(void);

/* Limits what the current call allocates from now on to `max_bytes`. No effect if that is 0, or if
 * a limit already applies. The call must not yet hold memory that it will free. */
void rt_limit_call_memory(int64_t max_bytes);
/* Charges `bytes` to the limit. Returns false, and charges nothing, if they do not fit. */
[[nodiscard]] bool rt_reserve_call_memory(int64_t bytes);
void rt_release_call_memory(int64_t bytes);
/* Returns the limit if it has refused an allocation, and otherwise 0. */
int64_t rt_get_exceeded_memory_limit(void);

#endif
