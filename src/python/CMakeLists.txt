sonde_module(python sonde_unwind)

foreach(function unwind_enter_module unwind_find_rules unwind_read_code)
  target_link_options(sonde_python_links PRIVATE LINKER:--defsym=${function}=main)
endforeach()
