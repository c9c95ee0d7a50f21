/* The build defines the three parts of the version. */
#include "rtree/rtree.h"

#define QUOTE(token) #token
#define TEXT(macro) QUOTE(macro)

const char *rtree_version_string(void)
{
    return TEXT(RT_VERSION_MAJOR) "." TEXT(RT_VERSION_MINOR) "." TEXT(RT_VERSION_PATCH);
}

int64_t rtree_version_number(void)
{
    return RT_VERSION_MAJOR * 10000 + RT_VERSION_MINOR * 100 + RT_VERSION_PATCH;
}
