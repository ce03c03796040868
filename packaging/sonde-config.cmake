# find_package(sonde) gives the target sonde::sonde.
include(${CMAKE_CURRENT_LIST_DIR}/sonde-targets.cmake)
