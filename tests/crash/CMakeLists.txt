sonde_test_program(crasher programs/crasher.c)
sonde_test_program(fatal_actions programs/fatal_actions.c)
target_compile_options(program_fatal_actions PRIVATE -Wno-deprecated-declarations)
target_link_options(program_crasher PRIVATE "LINKER:-z,now") # The lazy binder needs much stack.
