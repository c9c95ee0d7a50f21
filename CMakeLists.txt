cmake_minimum_required(VERSION 3.18)
project(rtree VERSION 1.0.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests, which need Check" OFF)
set(CMAKE_C_STANDARD 11)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS lib/*/*.c)
add_library(rtree_objects OBJECT ${sources})
set_target_properties(rtree_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(rtree_objects PRIVATE include lib)
target_compile_definitions(rtree_objects PRIVATE RT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
  RT_VERSION_MINOR=${PROJECT_VERSION_MINOR} RT_VERSION_PATCH=${PROJECT_VERSION_PATCH})
# No fused multiply-add: every instruction set and platform must round alike.
target_compile_options(rtree_objects PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math
  -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes)

# A file named *_ISA.c is compiled for that instruction set, and is empty on other architectures.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB avx2 CONFIGURE_DEPENDS lib/*/*_avx2.c)
  file(GLOB avx512 CONFIGURE_DEPENDS lib/*/*_avx512.c)
  set_source_files_properties(${avx2} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mbmi;-mbmi2;-mpopcnt")
  set_source_files_properties(${avx512} PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512dq;-mavx512bw;-mavx512vl;-mfma;-mbmi;-mbmi2;-mpopcnt")
endif()

add_library(rtree SHARED $<TARGET_OBJECTS:rtree_objects>)
add_library(rtree_static STATIC $<TARGET_OBJECTS:rtree_objects>)
set_target_properties(rtree PROPERTIES SOVERSION 1)
set_target_properties(rtree_static PROPERTIES OUTPUT_NAME rtree)
foreach(target rtree rtree_static)
  target_include_directories(${target} PUBLIC include)
  target_link_libraries(${target} PRIVATE Threads::Threads m)
endforeach()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
