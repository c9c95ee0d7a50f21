/* The number of threads that the process can run at once. */
#ifndef RT_BASE_CORES_H
#define RT_BASE_CORES_H

#include <stdint.h>

/* Returns the core count that the affinity mask and the CPU quota allow, from 1 to 1,024. */
int rt_count_available_cores(void);

#ifdef __linux__
/* Returns the smallest CPU quota of the process's cgroup and its ancestors, in cores rounded up, or
 * INT64_MAX if there is none. `root` is prepended to the paths under /proc and /sys. */
int64_t rt_read_cpu_quota(const char *root);
#endif

#endif
