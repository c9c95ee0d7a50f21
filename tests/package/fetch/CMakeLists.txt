# A project that fetches rtree from the repository RTREE_URL, and builds the examples with it.
cmake_minimum_required(VERSION 4.4)
project(fetches_rtree LANGUAGES C)
option(BUILD_TESTING "This project's own tests, which must not turn on rtree's" ON)

include(FetchContent)
FetchContent_Declare(rtree GIT_REPOSITORY ${RTREE_URL} GIT_TAG tested)
FetchContent_MakeAvailable(rtree)
if(TARGET support)
  message(FATAL_ERROR "rtree added its tests to the project that fetched it")
endif()

enable_testing()
add_subdirectory(../examples examples)
