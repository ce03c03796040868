cmake_minimum_required(VERSION 3.22)
project(sonde VERSION 0.1.0 DESCRIPTION "A profiler for native Linux programs" LANGUAGES C ASM)

option(SONDE_WERROR "Treat compiler warnings as errors" OFF)
option(SONDE_TESTS "Build the tests and benchmarks (scripts/test installs what they need)" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers for everything but the agent, e.g. address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Modules.cmake)

# Lowest layer first; docs/architecture.md says what each may use.
foreach(folder arch unwind python base wire agent profile symbols trace history
    settings inspect collector report http load ui service cli)
  add_subdirectory(src/${folder})
endforeach()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(src/standalone)
endif()

if(SONDE_TESTS)
  enable_language(CXX)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

include(cmake/Install.cmake)
