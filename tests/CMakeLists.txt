# The suites' global `err` has the name of a parameter in the library's inline functions.
add_compile_options(-Wno-shadow)

# The shared library's objects as an archive, so that the suites can call internal functions.
add_library(rtree_internal STATIC
  $<TARGET_OBJECTS:rtree_objects> $<TARGET_OBJECTS:rtree_exported_objects>)
target_include_directories(rtree_internal PUBLIC ../include)
target_link_libraries(rtree_internal PUBLIC Threads::Threads m)

if(CMAKE_CROSSCOMPILING)
  add_library(check STATIC cross/check.c)
  target_include_directories(check SYSTEM PUBLIC cross)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
  add_library(check INTERFACE)
  target_link_libraries(check INTERFACE PkgConfig::CHECK)
endif()

add_library(support STATIC support/arrow.c
  support/least_squares.c support/score_cases.c support/simulations.c support/support.c)
target_include_directories(support PUBLIC . ../lib)
target_link_libraries(support PUBLIC rtree_internal check Threads::Threads m)

# The unit suites that take more than about a second. The others get the label `fast`.
set(slow_unit_suites
  effects_averages effects_forests effects_inference effects_survival_forests
  estimators_kernel_bandwidths estimators_kernel_sums explain_forests forest_predictor score_forests
  score_intervals train_boosting tree_splits)

# Builds each test_NAME.c of SUITES as one program, linked with HELPERS. The program's name is the
# directory's path and NAME: unit/estimators/tree/test_pruning.c gives estimators_tree_pruning.
function(rtree_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "LABELS;HELPERS;SUITES")
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
    OUTPUT_VARIABLE prefix)
  string(REGEX REPLACE "^unit/" "" prefix ${prefix})
  string(REPLACE "/" "_" prefix ${prefix})
  if(arg_HELPERS)
    add_library(${prefix}_helpers STATIC ${arg_HELPERS})
    target_link_libraries(${prefix}_helpers PUBLIC support)
  endif()
  foreach(suite IN LISTS arg_SUITES)
    string(REGEX REPLACE "^test_(.+)\\.c$" "${prefix}_\\1" name ${suite})
    add_executable(${name} ${suite})
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${prefix}_helpers> support)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}")
    if("unit" IN_LIST arg_LABELS AND NOT name IN_LIST slow_unit_suites)
      set_property(TEST ${name} APPEND PROPERTY LABELS fast)
    endif()
  endforeach()
endfunction()

add_subdirectory(statistical)
add_subdirectory(statistical/boost)
add_subdirectory(unit/base)
add_subdirectory(unit/boost)
add_subdirectory(unit/data)
add_subdirectory(unit/effects)
add_subdirectory(unit/estimators/forest)
add_subdirectory(unit/estimators/kernel)
add_subdirectory(unit/estimators/tree)
add_subdirectory(unit/explain)
add_subdirectory(unit/forest)
add_subdirectory(unit/frame)
add_subdirectory(unit/io)
add_subdirectory(unit/math)
add_subdirectory(unit/nuisance)
add_subdirectory(unit/options)
add_subdirectory(unit/policy)
add_subdirectory(unit/risk)
add_subdirectory(unit/score)
add_subdirectory(unit/studies)
add_subdirectory(unit/summary)
add_subdirectory(unit/train)
add_subdirectory(unit/tree)

# These need a linker with --wrap.
if(NOT APPLE)
  add_subdirectory(host)
  add_subdirectory(fuzz)
endif()
