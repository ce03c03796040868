sonde_unit_tests(sonde_service)
sonde_test_program(shop programs/shop.cc)
# Every function keeps its own frame and its own name.
target_compile_options(program_shop PRIVATE -fno-optimize-sibling-calls)
sonde_test_program(sprawl programs/sprawl.c)
target_link_libraries(program_sprawl PRIVATE sonde_agent)
add_library(silent_resolver MODULE programs/silent_resolver.c)
set_target_properties(silent_resolver PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
