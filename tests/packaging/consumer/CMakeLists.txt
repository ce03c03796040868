# Someone else's project, which builds Sonde's examples against an installed or a fetched Sonde.
cmake_minimum_required(VERSION 3.22)
project(consumer C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(sonde GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(sonde)
else()
  find_package(sonde 0.1 REQUIRED)
endif()

add_executable(embedded embedded.cc)
target_link_libraries(embedded PRIVATE sonde::sonde)
