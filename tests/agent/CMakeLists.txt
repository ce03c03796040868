pkg_check_modules(ABSEIL REQUIRED IMPORTED_TARGET absl_synchronization)

sonde_test_program(cpu_shares programs/cpu_shares.c)
sonde_test_program(odd_stacks programs/odd_stacks.cc)
target_link_libraries(program_odd_stacks PRIVATE boost_context)
sonde_test_program(held_locks programs/held_locks.cc)
target_link_libraries(program_held_locks PRIVATE PkgConfig::ABSEIL)
sonde_test_program(timed_waits programs/timed_waits.c)
target_compile_options(program_timed_waits PRIVATE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
