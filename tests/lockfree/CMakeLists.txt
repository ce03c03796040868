# The agent's lock-free code, built from its own sources with the chosen sanitizers.
set(sources core/labels.c core/recording.c core/slots.c os/dispatch.c os/kernel.c
  os/kernel_clock.c os/kernel_memory.c samplers/sampled_blocks.c samplers/contention.c)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/agent/)
add_library(lockfree_agent STATIC ${sources} harness.c)
target_link_libraries(lockfree_agent PUBLIC sonde_wire PkgConfig::CMOCKA Threads::Threads)
target_include_directories(lockfree_agent PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(lockfree_agent PUBLIC -fno-strict-aliasing)
target_link_options(lockfree_agent PUBLIC LINKER:--wrap=kernel_map)
sonde_unit_tests(lockfree_agent)

sonde_test_program(stopped_writer programs/stopped_writer.c)
sonde_test_program(unseen_frees programs/unseen_frees.c)
target_link_libraries(program_unseen_frees PRIVATE sonde_agent)
