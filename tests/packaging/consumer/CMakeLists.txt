# Someone else's project, which fetches Sonde and builds its examples.
cmake_minimum_required(VERSION 3.22)
project(consumer C CXX)

include(FetchContent)
FetchContent_Declare(sonde GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(sonde)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_subdirectory(${sonde_SOURCE_DIR}/examples examples)
