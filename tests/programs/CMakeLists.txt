sonde_test_program(kernel_clocks sources/kernel_clocks.c)
