/* Which fits an option affects, and which options have no fixed default. */
#ifndef RT_OPTIONS_KEYS_H
#define RT_OPTIONS_KEYS_H

#include "options/options.h"

/* Whether `list`, whose items are separated by ", ", contains `item`. */
bool rt_list_contains(const char *list, const char *item);

/* Returns "auto" if the default of `key` depends on the estimator, the score or the data, "none" if
 * no value is equivalent to leaving it unset, and otherwise nullptr. */
const char *rt_key_get_unset_value(rt_key key);

/* Appends a warning to the message of a successful fit. It names each fit option that differs from
 * its default and has no effect on `estimator` ("forest", "tree" or "kernel") with this score. */
void rt_warn_about_unused_options(const rtree_options *options, const char *estimator,
                                  rtree_error *err);

#endif
