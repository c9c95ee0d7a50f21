# Defines rtree::rtree (shared) and rtree::rtree_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/rtree-targets.cmake")
