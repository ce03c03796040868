sonde_unit_tests(sonde_symbols)

sonde_test_program(compiler programs/compiler.c)
target_link_libraries(program_compiler PRIVATE ${CMAKE_DL_LIBS})
