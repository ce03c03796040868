# Each NAME_fuzz.c is a libFuzzer target, with its seeds and kept cases in NAME/.
# scripts/fuzz builds them with clang. Any other build links them to replay.c instead, and runs
# the kept cases as a unit test.
#
# A target is linked with every library of `sonde`. It names any other code that it needs in a
# comment:  /* Also built from: src/agent/a.c tests/trace/b.c */
get_property(modules GLOBAL PROPERTY SONDE_MODULES)
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
add_custom_target(fuzzers)

foreach(source ${sources})
  get_filename_component(target ${source} NAME_WE)
  string(REGEX REPLACE "_fuzz$" "" name ${target})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} lines REGEX "Also built from:")
  string(REGEX MATCHALL "(src|tests)/[^ ;]+\\.[cS]" extra "${lines}")
  list(TRANSFORM extra PREPEND ${PROJECT_SOURCE_DIR}/)

  add_executable(${target} ${source} ${extra})
  target_link_libraries(${target} PRIVATE ${modules})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers ${target})

  if(SONDE_SANITIZE MATCHES "fuzzer")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
    add_test(NAME fuzz.${name} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  endif()
endforeach()
