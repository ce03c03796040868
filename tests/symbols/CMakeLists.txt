add_executable(symbol_lookup lookup.c)
target_link_libraries(symbol_lookup PRIVATE sonde_symbols)
set_target_properties(symbol_lookup PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

sonde_unit_tests(sonde_symbols)
