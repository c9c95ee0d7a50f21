# Builds each NAME.c as example_NAME. This also works as a project of its own, against an installed
# rtree: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 4.4)
project(rtree_examples LANGUAGES C)
if(NOT TARGET rtree::rtree)
  find_package(rtree 1.0 REQUIRED)
endif()
enable_testing()

foreach(name custom_score demo forecast_quantiles forest_as_kernel kernel_smoothing optimal_trees)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE rtree::rtree m)
  add_test(NAME example_${name} COMMAND example_${name})
  set_tests_properties(example_${name} PROPERTIES LABELS example)
endforeach()
