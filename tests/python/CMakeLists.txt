sonde_unit_tests(sonde_python sonde_symbols)

sonde_test_program(future_python programs/future.c)
target_link_options(program_future_python PRIVATE -rdynamic)
