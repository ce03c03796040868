# The examples as a project of their own, against an installed Sonde:
#   cmake -S examples -B B -DCMAKE_PREFIX_PATH=PREFIX && cmake --build B
# A project that has Sonde as a subdirectory, or through FetchContent, has the target already.
cmake_minimum_required(VERSION 3.22)
project(sonde_examples C CXX)

if(NOT TARGET sonde::sonde)
  find_package(sonde REQUIRED)
endif()
find_package(Threads REQUIRED)

foreach(source fibers/fibers.c labels/labels.cc own_server/own_server.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE sonde::sonde Threads::Threads)
endforeach()

find_library(BOEHM_LIBRARY gc)
find_path(BOEHM_INCLUDE_DIR gc.h)
if(BOEHM_LIBRARY AND BOEHM_INCLUDE_DIR)
  add_executable(example_boehm boehm/boehm.c)
  target_include_directories(example_boehm PRIVATE ${BOEHM_INCLUDE_DIR})
  target_link_libraries(example_boehm PRIVATE sonde::sonde ${BOEHM_LIBRARY} Threads::Threads)
endif()
