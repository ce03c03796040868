add_library(trace_testing STATIC script.c synthetic.c invariants.c)
target_link_libraries(trace_testing PUBLIC sonde_trace)
target_include_directories(trace_testing PUBLIC ${PROJECT_SOURCE_DIR}/tests)
sonde_unit_tests(trace_testing)
target_link_libraries(trace_wakes_test PRIVATE sonde_collector)

# trace_synth writes traces of any size; trace_check runs every analysis on one.
foreach(tool trace_synth trace_check)
  add_executable(${tool} tools/${tool}.c)
  target_link_libraries(${tool} PRIVATE trace_testing)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endforeach()

foreach(name trace_pipeline trace_wakers trace_server)
  sonde_test_program(${name} programs/${name}.c)
endforeach()
sonde_test_program(trace_std_thread programs/trace_std_thread.cc)

sonde_test_program(trace_marks programs/trace_marks.c)
target_link_libraries(program_trace_marks PRIVATE sonde_agent)

pkg_check_modules(BOEHM IMPORTED_TARGET bdw-gc)
if(BOEHM_FOUND)
  sonde_test_program(trace_boehm ${PROJECT_SOURCE_DIR}/examples/boehm/boehm.c)
  target_link_libraries(program_trace_boehm PRIVATE sonde_agent PkgConfig::BOEHM)
endif()
