# The suites that treat the library as a host process would, over every handle and score.
add_library(host_calls STATIC calls.c handles.c scenarios.c)
target_include_directories(host_calls PUBLIC .. ../../lib)
target_link_libraries(host_calls PUBLIC rtree_internal m)

add_library(host_support OBJECT faults.c fixture.c)
target_link_libraries(host_support PUBLIC support host_calls)
target_link_options(host_support INTERFACE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=pthread_create)

if(WIN32)
  # lld also redirects the import of a wrapped DLL function, so that the wrapper calls itself.
  set(CMAKE_LINKER_TYPE BFD)
endif()

set(suites
  test_allocation.c
  test_cpu_features.c
  test_environment.c
  test_floating_point.c
  test_frame_allocation.c
  test_hard_inputs.c
  test_options.c
  test_random.c
  test_stored.c
  test_threads.c
)
foreach(suite ${suites})
  string(REGEX REPLACE "^test_(.+)\\.c" "host_\\1" name ${suite})
  add_executable(${name} ${suite})
  target_link_libraries(${name} PRIVATE host_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES COST 100 LABELS host)
endforeach()
target_compile_definitions(host_stored PRIVATE SAMPLE_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")

# The first run writes models without FMA and AVX2, in glibc and in rtree. The second compares them.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/shards)
add_test(NAME host_cpu_features_masked COMMAND host_cpu_features)
set_tests_properties(host_cpu_features_masked PROPERTIES LABELS host FIXTURES_SETUP shards
  ENVIRONMENT
    "GLIBC_TUNABLES=glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4;RTREE_SIMD=portable;RTREE_WRITE_SHARDS=1")
set_tests_properties(host_cpu_features PROPERTIES FIXTURES_REQUIRED shards)

# A decimal-comma locale, compiled here so that the system's own list stays as it is.
find_program(LOCALEDEF localedef)
if(LOCALEDEF AND NOT WIN32)
  add_test(NAME host_locale COMMAND ${LOCALEDEF} -i de_DE -f UTF-8 ./de_DE.UTF-8)
  set_tests_properties(host_locale PROPERTIES FIXTURES_SETUP locale)
  set_tests_properties(host_environment PROPERTIES
    FIXTURES_REQUIRED locale ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()
