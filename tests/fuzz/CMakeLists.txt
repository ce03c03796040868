# Each NAME_fuzz.c is a libFuzzer target, with its seeds and kept cases in NAME/.
# scripts/fuzz builds them with clang. Any other build links them to replay.c instead, and runs
# the kept cases as a unit test.
#
# A target is linked with the libraries whose headers it includes. It names any other code that it
# needs in a comment:  /* Also built from: src/agent/a.c tests/trace/b.c */

# included_libraries(RESULT SOURCE): also follows the headers of this folder.
function(included_libraries result source)
  set(found "")
  file(STRINGS ${source} lines REGEX "^#include \".*/")
  foreach(line ${lines})
    string(REGEX MATCH "\"([^/]+)/(.*)\"" header "${line}")
    set(folder ${CMAKE_MATCH_1})
    if(folder STREQUAL "fuzz")
      included_libraries(more ${CMAKE_MATCH_2})
      list(APPEND found ${more})
    elseif(NOT folder MATCHES "^(agent|tables)$")
      list(APPEND found sonde_${folder})
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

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
  included_libraries(libraries ${source})
  target_link_libraries(${target} PRIVATE sonde_tool_flags ${libraries})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers ${target})

  if(SONDE_SANITIZE MATCHES "fuzzer")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
    target_link_libraries(${target} PRIVATE sonde_base)
    add_test(NAME fuzz.${name} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  endif()
endforeach()
