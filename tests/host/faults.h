/* Tracks the allocations and threads of a program linked with --wrap, and makes them fail. */
#ifndef TESTS_HOST_FAULTS_H
#define TESTS_HOST_FAULTS_H

#include <stdint.h>

typedef struct resource_usage {
    int64_t allocations; /* attempted */
    int64_t live, peak;  /* bytes */
    int64_t threads;     /* attempted */
} resource_usage;

enum { NEVER = -1 };

/* Starts counting from zero. The allocation with this number fails, as does every start of a thread
 * from this number on. Check's assertions allocate, so make none before stop_tracking. */
void start_tracking(int64_t failing_allocation, int64_t failing_thread);
resource_usage stop_tracking(void);
/* Until stop_tracking, on one thread, sets novel[i] for allocation i if its stack has a call that
 * no earlier allocation tracked like this was made under. */
void track_new_call_paths(bool *is_new_path, int64_t capacity);

#endif
