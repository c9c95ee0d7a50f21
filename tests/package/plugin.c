/* A plugin that embeds the static library, and exports one function of its own. */
#include <rtree/rtree.h>

__attribute__((visibility("default"))) int64_t get_plugin_version(void);

int64_t get_plugin_version(void)
{
    return rtree_version_number();
}
