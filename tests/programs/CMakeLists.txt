sonde_test_program(kernel_clocks sources/kernel_clocks.c)
sonde_test_program(unseen_sleep sources/unseen_sleep.c)
sonde_test_program(waiters sources/waiters.c)
target_link_libraries(program_waiters PRIVATE gomp)
