sonde_test_program(attached programs/attached.c)
target_link_libraries(program_attached PRIVATE ${CMAKE_DL_LIBS})
add_library(attached_plugin MODULE programs/attached_plugin.c)
target_compile_options(attached_plugin PRIVATE -O2 -g -fomit-frame-pointer)
set_target_properties(attached_plugin PROPERTIES PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
add_dependencies(program_attached attached_plugin)
