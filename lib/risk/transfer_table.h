/* Returns a result table to the caller. */
#ifndef RT_RISK_TRANSFER_TABLE_H
#define RT_RISK_TRANSFER_TABLE_H

#include "base/table.h"

/* Transfers ownership of `table` to *out if `status` is RTREE_OK, and otherwise frees it. Returns
 * `status`. */
[[nodiscard]] static inline rtree_status rt_transfer_table(rtree_status status, rtree_table *table,
                                                           rtree_table **out)
{
    if (status == RTREE_OK)
        *out = table;
    else
        rtree_table_free(table);
    return status;
}

#endif
