sonde_unit_tests(sonde_profile)

sonde_test_program(runtime_load programs/runtime_load.cc)
sonde_test_program(spin_and_hoard programs/spin_and_hoard.c)
sonde_test_program(odd_threads programs/odd_threads.c)
target_compile_options(program_odd_threads PRIVATE -fno-omit-frame-pointer)
target_compile_options(program_runtime_load PRIVATE -std=gnu++17)
