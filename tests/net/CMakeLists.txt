sonde_unit_tests(sonde_net)
sonde_test_program(shop programs/shop.cc)
# Every function keeps its own frame and its own name.
target_compile_options(program_shop PRIVATE -fno-optimize-sibling-calls)
