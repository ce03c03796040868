sonde_test_program(forbid programs/forbid.c)
sonde_test_program(soak programs/soak.c)
target_link_libraries(program_soak PRIVATE sonde_agent ${CMAKE_DL_LIBS})
