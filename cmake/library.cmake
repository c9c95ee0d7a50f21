# The shared and the static library. Each compiles the sources that define public functions, because
# the archive must hide them: a shared library that links it would otherwise export them. The other
# sources are compiled once.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Adds sources of the current directory to the library, each with its instruction set's flags.
function(rtree_add_sources)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} public_functions REGEX "^([a-z].*[ *])?rtree_[a-z0-9_]+\\(")
    if(public_functions)
      target_sources(rtree_exported_objects PRIVATE ${source})
      target_sources(rtree_static PRIVATE ${source})
    else()
      target_sources(rtree_objects PRIVATE ${source})
    endif()
    if(source MATCHES "_(avx2|avx512)\\.c$")
      set_source_files_properties(${source} TARGET_DIRECTORY rtree_objects
        PROPERTIES COMPILE_OPTIONS "${rtree_${CMAKE_MATCH_1}_flags}")
    endif()
  endforeach()
endfunction()

add_library(rtree_objects OBJECT)
add_library(rtree_exported_objects OBJECT)
add_library(rtree_static STATIC $<TARGET_OBJECTS:rtree_objects>)
target_compile_definitions(rtree_static PRIVATE RTREE_BUILDING_STATIC)
# clang-tidy would otherwise check each source twice.
set_target_properties(rtree_static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
if(NOT RTREE_INSTALL)
  set_target_properties(rtree_static PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
add_subdirectory(lib)
set_target_properties(rtree_objects rtree_exported_objects rtree_static PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
foreach(target rtree_objects rtree_exported_objects)
  target_include_directories(${target} PRIVATE include lib)
  target_link_libraries(${target} PRIVATE Threads::Threads)
endforeach()
target_include_directories(rtree_static PRIVATE lib)
set_property(SOURCE lib/base/version.c PROPERTY COMPILE_DEFINITIONS
  RT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} RT_VERSION_MINOR=${PROJECT_VERSION_MINOR}
  RT_VERSION_PATCH=${PROJECT_VERSION_PATCH})

add_library(rtree SHARED $<TARGET_OBJECTS:rtree_objects> $<TARGET_OBJECTS:rtree_exported_objects>)
set_target_properties(rtree PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(rtree_static PROPERTIES OUTPUT_NAME rtree)
foreach(target rtree rtree_static)
  add_library(rtree::${target} ALIAS ${target})
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/rtree/rtree.h)
  target_link_libraries(${target} PRIVATE Threads::Threads m)
endforeach()

# An ELF linker takes the list of exports from a version script. The others go by RTREE_API.
if(WIN32)
  target_compile_definitions(rtree_exported_objects PRIVATE RTREE_BUILDING_SHARED)
elseif(NOT APPLE)
  set(exports ${CMAKE_CURRENT_LIST_DIR}/rtree.map)
  target_link_options(rtree PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(rtree PROPERTIES LINK_DEPENDS ${exports})
endif()
if(MINGW)
  # The DLL carries MinGW's threads and run time, and so needs only Windows.
  target_link_options(rtree PRIVATE -static)
endif()
