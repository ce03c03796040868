pkg_check_modules(LIBEDIT REQUIRED IMPORTED_TARGET GLOBAL libedit)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /probe/main.c$)
add_executable(sonde_program ${sources})
target_link_libraries(sonde_program PRIVATE sonde_service PkgConfig::LIBEDIT)
set_target_properties(sonde_program PROPERTIES OUTPUT_NAME sonde RUNTIME_OUTPUT_DIRECTORY ${SONDE_BIN_DIR})
set_source_files_properties(record/launch.c PROPERTIES
  COMPILE_DEFINITIONS SONDE_RUNTIME_FOLDER="${SONDE_RUNTIME_FOLDER}")

add_executable(sonde_probe probe/main.c)
target_link_libraries(sonde_probe PRIVATE sonde_flags)
set_target_properties(sonde_probe PROPERTIES OUTPUT_NAME signal-probe RUNTIME_OUTPUT_DIRECTORY ${SONDE_LIB_DIR}/sonde)
add_dependencies(sonde_program sonde_probe sonde_late_agent)
