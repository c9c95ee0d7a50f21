#include "host/faults.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unwind.h>

#include "math/random.h"

#ifdef _WIN32
#define malloc_usable_size _msize
#endif

/* The linker's names for each wrapper and for the function that it wraps. */
void *real_malloc(size_t size) __asm__("__real_malloc");
void *wrap_malloc(size_t size) __asm__("__wrap_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *wrap_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
void *wrap_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
void real_free(void *memory) __asm__("__real_free");
void wrap_free(void *memory) __asm__("__wrap_free");
int real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument) __asm__("__real_pthread_create");
int wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument) __asm__("__wrap_pthread_create");

static _Atomic int64_t allocations, live, peak, threads;
static int64_t failing_allocation_index = NEVER, failing_thread_index = NEVER, new_path_capacity;
static bool *new_path_flags;

void start_tracking(int64_t failing_allocation, int64_t failing_thread)
{
    allocations = live = peak = threads = 0;
    failing_allocation_index = failing_allocation;
    failing_thread_index = failing_thread;
}

void track_new_call_paths(bool *is_new_path, int64_t capacity)
{
    new_path_flags = is_new_path;
    new_path_capacity = capacity;
}

resource_usage stop_tracking(void)
{
    new_path_capacity = 0;
    failing_allocation_index = failing_thread_index = NEVER;
    return (resource_usage){allocations, live, peak, threads};
}

struct stack_walk {
    uint64_t callee;
    bool is_new_path;
};

/* A call is known by two return addresses: the caller's, and the next one down the stack. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context)
{
    static bool observed[1 << 22];
    struct stack_walk *stack_walk = context;
    uint64_t caller = _Unwind_GetIP(frame);
    bool *known = &observed[rt_mix_bits(rt_hash(caller, stack_walk->callee)) % sizeof observed];
    stack_walk->is_new_path |= !*known;
    stack_walk->callee = caller;
    *known = true;
    return _URC_NO_REASON;
}

static bool should_allocate(void)
{
    int64_t number = allocations++;
    if (number < new_path_capacity) {
        struct stack_walk stack_walk = {0, false};
        _Unwind_Backtrace(visit_frame, &stack_walk);
        new_path_flags[number] = stack_walk.is_new_path;
    }
    return number != failing_allocation_index;
}

static int64_t get_usable_size(void *memory)
{
    return memory ? (int64_t)malloc_usable_size(memory) : 0;
}

static void *track_allocation(void *memory, int64_t replaced)
{
    int64_t change = memory ? get_usable_size(memory) - replaced : 0;
    int64_t live_bytes = atomic_fetch_add(&live, change) + change, observed_peak = peak;
    while (live_bytes > observed_peak &&
           !atomic_compare_exchange_weak(&peak, &observed_peak, live_bytes))
        continue;
    return memory;
}

void *wrap_malloc(size_t size)
{
    return should_allocate() ? track_allocation(real_malloc(size), 0) : nullptr;
}

void *wrap_calloc(size_t count, size_t size)
{
    return should_allocate() ? track_allocation(real_calloc(count, size), 0) : nullptr;
}

void *wrap_realloc(void *memory, size_t size)
{
    int64_t replaced = get_usable_size(memory);
    return should_allocate() ? track_allocation(real_realloc(memory, size), replaced) : nullptr;
}

void wrap_free(void *memory)
{
    live -= get_usable_size(memory);
    real_free(memory);
}

int wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                        void *argument)
{
    if (threads++ >= failing_thread_index && failing_thread_index != NEVER)
        return EAGAIN;
    return real_pthread_create(thread, attributes, run, argument);
}
