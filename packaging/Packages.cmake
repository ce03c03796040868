# `cpack` in the build folder makes a .deb and a tarball.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The Sonde project" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_FILE_NAME sonde-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION
  "Sonde gives unmodified C, C++ and Rust programs CPU, heap, lock and wait
profiles, thread dumps, an execution trace, and HTTP endpoints that serve
them. It also reads, compares and converts the profiles of other tools.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebianLayout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# dpkg-shlibdeps cannot see what is loaded on first use.
# The agent names no version of glibc, so that is not found from its symbols either.
string(REGEX MATCH "^[0-9]+" capstone_major "${CAPSTONE_VERSION}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcapstone${capstone_major}, libcurl4, libc6 (>= 2.35)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "graphviz, libdebuginfod1")

include(CPack)
