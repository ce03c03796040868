# The agent: libsonde.so. It compiles the folders that it shares again, since it needs libc alone.
file(GLOB sources CONFIGURE_DEPENDS
  */*.c ../arch/${CMAKE_SYSTEM_PROCESSOR}_*.c ../arch/any_${CMAKE_SYSTEM_PROCESSOR}_instructions.c
  ../unwind/*.c ../unwind/generated/*.c ../python/*.c ../wire/*.c)
list(FILTER sources EXCLUDE REGEX "_(plan|call|remote)\\.c$")
add_library(sonde_agent SHARED ${sources})
set_target_properties(sonde_agent PROPERTIES SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${SONDE_LIB_DIR})
target_compile_options(sonde_agent PRIVATE -ftls-model=initial-exec)

# What `sonde attach` loads on musl, whose dlopen gives no static thread-local storage.
add_library(sonde_late_agent MODULE ${sources})
set_target_properties(sonde_late_agent PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${SONDE_LIB_DIR}/sonde EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(sonde_late_agent PRIVATE AGENT_HAS_DYNAMIC_STORAGE)
target_compile_options(sonde_late_agent PRIVATE -ftls-model=local-dynamic -g1)

# A loader stops the program if a preloaded library asks for a version that its libc lacks. So the
# agent is linked with an empty library that has libc's name, and asks for none.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
add_library(sonde_libc_name MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_options(sonde_libc_name PRIVATE -nostdlib -fno-sanitize=all LINKER:-soname,libc.so.6)

set(exports ${PROJECT_SOURCE_DIR}/src/arch/${CMAKE_SYSTEM_PROCESSOR}_exports.map)

foreach(agent sonde_agent sonde_late_agent)
  add_dependencies(${agent} sonde_libc_name)
  target_link_libraries(${agent} PRIVATE sonde_flags gcc)

  # These come last, so they hold whatever flags the builder brings. The wrappers need tail calls
  # and unwind tables, and define the very functions that fortifying and large files rename.
  target_compile_options(${agent} PRIVATE
    -O2 -fno-lto -fno-builtin-malloc -fno-builtin-calloc -fasynchronous-unwind-tables -fno-plt
    -foptimize-sibling-calls -fno-strict-aliasing -fno-sanitize=all
    -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS)

  # Binding at load keeps the lazy binder off signal handlers and small stacks.
  target_link_options(${agent} PRIVATE
    -fno-sanitize=all -nodefaultlibs "LINKER:-z,now,-z,nodelete,-z,undefs,--entry=attach_entry"
    "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:sonde_libc_name>,--pop-state"
    "LINKER:--version-script=${exports}")
  set_target_properties(${agent} PROPERTIES OUTPUT_NAME sonde
    C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF LINK_DEPENDS ${exports})
endforeach()
