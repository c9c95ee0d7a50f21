# Builds the generated files of the wheel: the shared library and its cffi declarations.
cmake_minimum_required(VERSION 4.4)
project(rtree_stats LANGUAGES C)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
add_subdirectory(${root} rtree)

find_package(Python REQUIRED COMPONENTS Interpreter)
add_custom_target(declarations ALL
  Python::Interpreter ${PROJECT_SOURCE_DIR}/declare.py ${root}include/rtree/rtree.h _ffi.py)

install(FILES ${PROJECT_BINARY_DIR}/_ffi.py DESTINATION rtree_stats)
install(PROGRAMS $<TARGET_FILE:rtree> DESTINATION rtree_stats
  RENAME librtree${CMAKE_SHARED_LIBRARY_SUFFIX})
