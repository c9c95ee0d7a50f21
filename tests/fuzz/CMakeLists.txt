# The harness always compiles. tests/fuzz/run makes it a program, which needs Clang.
add_library(fuzz_load_object OBJECT fuzz_load.c)
target_link_libraries(fuzz_load_object PUBLIC host_calls)
if(CMAKE_C_FLAGS MATCHES "sanitize-coverage")
  add_executable(fuzz_load)
  target_link_libraries(fuzz_load PRIVATE fuzz_load_object)
  target_link_options(fuzz_load PRIVATE -fsanitize=fuzzer)
endif()
