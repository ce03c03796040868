# The agent: libsonde.so. It compiles src/wire/ again, since it needs libc alone.
file(GLOB sources CONFIGURE_DEPENDS */*.c arch/${CMAKE_SYSTEM_PROCESSOR}/*.c ../wire/*.c)
add_library(sonde_agent SHARED ${sources})
target_link_libraries(sonde_agent PRIVATE sonde_flags)

# These come last, so they hold whatever flags the builder brings. The wrappers need tail calls
# and unwind tables, and define the very functions that fortifying and large files rename.
target_compile_options(sonde_agent PRIVATE
  -O2 -fno-lto -fno-builtin-malloc -fno-builtin-calloc -fasynchronous-unwind-tables -fno-plt
  -fno-strict-aliasing -fno-sanitize=all -ftls-model=initial-exec
  -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS)
# Binding at load keeps the lazy binder off signal handlers and small stacks.
target_link_options(sonde_agent PRIVATE
  -fno-sanitize=all "LINKER:-z,now,-z,nodelete,-z,defs"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(sonde_agent PROPERTIES
  OUTPUT_NAME sonde SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${SONDE_LIB_DIR}
  C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
