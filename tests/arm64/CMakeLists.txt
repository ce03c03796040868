if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  sonde_test_program(link_register programs/link_register.c)
  target_compile_options(program_link_register PRIVATE
    -mbranch-protection=standard -fno-omit-frame-pointer -fno-optimize-sibling-calls)
  # The lazy binder does not fit on its small stack.
  target_link_options(program_link_register PRIVATE "LINKER:-z,now")
endif()
