sonde_unit_tests(sonde_report)

# Drives a collector's store on a simulated clock.
add_executable(history_synth tools/history_synth.c)
target_link_libraries(history_synth PRIVATE sonde_collector sonde_report)
set_target_properties(history_synth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

sonde_test_program(three_phases programs/three_phases.c)
sonde_test_program(watched programs/watched.c)
