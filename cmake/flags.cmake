# Compiler flags for everything in this project.
if(MSVC OR NOT (
    (CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16) OR
    (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22)))
  message(FATAL_ERROR "rtree requires GCC 16 or clang 22 (on Windows, for MinGW-w64), got "
    "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}. Set CC to choose the compiler.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)

# Every instruction set and platform must round alike, so no multiply-add is fused. These come after
# CMAKE_C_FLAGS, and so also undo an enclosing project's -ffast-math.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes)
if(RTREE_WERROR)
  add_compile_options(-Werror)
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O3)
endif()
if(MINGW)
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1)
endif()

# The flags of the files named *_avx2.c and *_avx512.c, which are empty on other architectures.
if(CMAKE_C_COMPILER_ARCHITECTURE_ID STREQUAL "x86_64")
  set(rtree_avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    # GCC spills wide vectors with aligned moves, though Windows aligns the stack to only 16 bytes.
    list(APPEND rtree_avx2_flags -Wa,-muse-unaligned-vector-move)
  endif()
  set(rtree_avx512_flags ${rtree_avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()
