sonde_test_program(faults programs/faults.c)
