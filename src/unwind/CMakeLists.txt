sonde_module(unwind sonde_arch)

# Each half defines these for itself.
foreach(function unwind_enter_module unwind_find_rules unwind_read_code)
  target_link_options(sonde_unwind_links PRIVATE LINKER:--defsym=${function}=main)
endforeach()
