add_executable(symbol_lookup lookup.c)
target_link_libraries(symbol_lookup PRIVATE sonde_symbols)
set_target_properties(symbol_lookup PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

add_executable(symbol_step step.c)
target_link_libraries(symbol_step PRIVATE sonde_inspect)
set_target_properties(symbol_step PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

sonde_unit_tests(sonde_symbols)

foreach(name first second)
  add_library(symbols_${name} MODULE programs/library.c)
  set_target_properties(symbols_${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  target_compile_definitions(symbols_${name} PRIVATE NAME=${name})
  target_compile_options(symbols_${name} PRIVATE -O2 -g)
  target_link_libraries(symbols_${name} PRIVATE sonde_flags)
  string(TOUPPER ${name} upper)
  target_compile_definitions(symbols_objects_test PRIVATE ${upper}_LIBRARY="$<TARGET_FILE:symbols_${name}>")
  add_dependencies(symbols_objects_test symbols_${name})
endforeach()

add_library(loopback_only MODULE programs/loopback_only.c)
target_link_libraries(loopback_only PRIVATE sonde_flags)
set_target_properties(loopback_only PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

sonde_test_program(swapped_plugins programs/plugins.c)
sonde_test_program(odd_sleepers programs/odd_sleepers.c)
sonde_test_program(loads programs/loads.c)
sonde_test_program(blocking_calls programs/blocking_calls.c)

add_library(small_plugin MODULE programs/small_plugin.c)
target_link_libraries(small_plugin PRIVATE sonde_flags)
target_link_options(small_plugin PRIVATE -nostartfiles "LINKER:--build-id=0x5a5a5a5a5a5a5a5a,-z,noseparate-code,-z,norelro")
set_target_properties(small_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
