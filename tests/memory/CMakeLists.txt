sonde_unit_tests(sonde_collector)
sonde_test_program(hoard programs/hoard.c)
sonde_test_program(hoard_own_jemalloc programs/hoard.c)
target_link_libraries(program_hoard_own_jemalloc PRIVATE -l:libjemalloc_pic.a m ${CMAKE_DL_LIBS})
sonde_test_program(hoard_own_tcmalloc programs/hoard.c)
target_link_libraries(program_hoard_own_tcmalloc PRIVATE -l:libtcmalloc_minimal.a stdc++ m)
# Debian's archive of tcmalloc is not position-independent.
target_link_options(program_hoard_own_tcmalloc PRIVATE -no-pie)
