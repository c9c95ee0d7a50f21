# The libraries, the header, rtree.pc and the CMake package. The installed tree can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS rtree rtree_static EXPORT rtree-targets FILE_SET HEADERS INCLUDES DESTINATION
  ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/rtree)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rtree)
install(EXPORT rtree-targets NAMESPACE rtree:: DESTINATION ${package_dir})
write_basic_package_version_file(rtree-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/rtree-config.cmake ${PROJECT_BINARY_DIR}/rtree-config-version.cmake
  DESTINATION ${package_dir})

# rtree.pc finds the prefix from its own location, so `cmake --install --prefix` and archives work.
# Under /usr, or with absolute directories, it states them: pkg-config then drops the system's own.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" OR CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set(pc_prefix "${CMAKE_INSTALL_PREFIX}")
else()
  file(RELATIVE_PATH up "/prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig" "/prefix")
  string(REGEX REPLACE "/$" "" pc_prefix "\${pcfiledir}/${up}")
endif()
foreach(dir LIBDIR INCLUDEDIR)
  set(pc_${dir} "${CMAKE_INSTALL_${dir}}")
  if(NOT IS_ABSOLUTE "${pc_${dir}}")
    set(pc_${dir} "\${prefix}/${pc_${dir}}")
  endif()
endforeach()
configure_file(rtree.pc.in rtree.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rtree.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
