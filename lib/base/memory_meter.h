/* Measures the memory of a trial fit, which runs on one thread and on a subsample of the rows.
 *
 * Most allocations are linear in the row count, so two trials extrapolate them. Code that allocates
 * something else, such as trees whose number early stopping selects, encloses it in a projection:
 * the meter then counts its size in the full fit separately, until its arena is freed. */
#ifndef RT_BASE_MEMORY_METER_H
#define RT_BASE_MEMORY_METER_H

#include "base/arena_types.h"
#include "base/min_max.h"

typedef struct rt_memory_meter {
    double row_ratio;    /* the rows of the full fit, divided by those of the trial */
    bool is_linear_only; /* the projected bytes are ignored, so boosters may be short */
    /* `peak` covers the times when a projection is open or holds memory, and unprojected_peak the
     * others, so that the peaks of different times are not added. */
    rt_metered_bytes live, peak;
    int64_t unprojected_peak;
    int open_projection_count;
    /* The largest workspace of one thread in a parallel loop, and the most tasks in such a loop. */
    int64_t worker_bytes, task_count;
} rt_memory_meter;

/* Attaches `meter`, or nullptr, to the current call. Worker threads do not inherit it. */
void rt_set_memory_meter(rt_memory_meter *meter);
/* Returns the meter of the current call, or nullptr outside a trial fit. */
rt_memory_meter *rt_get_memory_meter(void);
/* Resets the peaks to meter->live. */
void rt_reset_memory_peaks(rt_memory_meter *meter);

/* The other functions have no effect outside a trial fit. */

void rt_add_metered_bytes(rt_metered_bytes bytes);
void rt_record_worker_bytes(int64_t bytes, int64_t task_count);
/* Returns the meter's row_ratio, or 1. */
double rt_get_trial_row_ratio(void);
/* Returns the argument `previous_peak` of rt_end_projection. */
int64_t rt_begin_projection(void);
/* Counts trial_bytes of `arena`, allocated since rt_begin_projection, as full_bytes. */
void rt_end_projection(int64_t previous_peak, rt_arena *arena, double trial_bytes,
                       double full_bytes);

#endif
