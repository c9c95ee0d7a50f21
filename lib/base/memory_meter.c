#include "base/memory_meter.h"

void rt_reset_memory_peaks(rt_memory_meter *meter)
{
    meter->peak = meter->live;
    meter->unprojected_peak = meter->live.linear;
}

void rt_add_metered_bytes(rt_metered_bytes bytes)
{
    rt_memory_meter *meter = rt_get_memory_meter();
    if (!meter)
        return;
    meter->live.linear += bytes.linear;
    meter->live.projected += bytes.projected;
    bool has_projection = meter->open_projection_count > 0 || meter->live.projected > 0;
    int64_t *peak = has_projection ? &meter->peak.linear : &meter->unprojected_peak;
    *peak = rt_max(*peak, meter->live.linear);
    meter->peak.projected = rt_max(meter->peak.projected, meter->live.projected);
}

void rt_record_worker_bytes(int64_t bytes, int64_t task_count)
{
    rt_memory_meter *meter = rt_get_memory_meter();
    if (!meter)
        return;
    meter->worker_bytes = rt_max(meter->worker_bytes, bytes);
    meter->task_count = rt_max(meter->task_count, task_count);
}

double rt_get_trial_row_ratio(void)
{
    const rt_memory_meter *meter = rt_get_memory_meter();
    return meter ? meter->row_ratio : 1;
}

int64_t rt_begin_projection(void)
{
    rt_memory_meter *meter = rt_get_memory_meter();
    if (!meter)
        return 0;
    int64_t previous_peak = meter->peak.linear;
    meter->peak.linear = meter->live.linear;
    meter->open_projection_count++;
    return previous_peak;
}

void rt_end_projection(int64_t previous_peak, rt_arena *arena, double trial_bytes,
                       double full_bytes)
{
    rt_memory_meter *meter = rt_get_memory_meter();
    if (!meter)
        return;
    rt_metered_bytes change = {-(int64_t)trial_bytes, (int64_t)full_bytes};
    meter->peak.linear = rt_max(previous_peak, meter->peak.linear + change.linear);
    arena->meter_adjustment.linear += change.linear;
    arena->meter_adjustment.projected += change.projected;
    rt_add_metered_bytes(change);
    meter->open_projection_count--;
}
