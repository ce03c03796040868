# How each folder under src/ becomes a target.

# The build tree has the installed layout, so the two halves find each other in both.
set(SONDE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(SONDE_LIB_DIR ${PROJECT_BINARY_DIR}/lib)
# Where the standalone tarball has the program, with its loader and libraries.
set(SONDE_RUNTIME_FOLDER lib/sonde/runtime)

# Warnings and include paths for all of the project's own code.
add_library(sonde_flags INTERFACE)
target_include_directories(sonde_flags INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(sonde_flags INTERFACE _GNU_SOURCE SONDE_VERSION="${PROJECT_VERSION}")
target_compile_options(sonde_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wformat=2;-Wno-format-nonliteral>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>"
  "$<$<BOOL:${SONDE_WERROR}>:-Werror>")

# The same with the chosen sanitizers. The agent cannot use them: it needs libc alone.
add_library(sonde_tool_flags INTERFACE)
target_link_libraries(sonde_tool_flags INTERFACE sonde_flags)
if(SONDE_SANITIZE)
  target_compile_options(sonde_tool_flags INTERFACE -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(sonde_tool_flags INTERFACE -fsanitize=${SONDE_SANITIZE})
endif()

# sonde_check_links(LIBRARY): links all of its code with nothing but the libraries that it names,
# so that a call into any other layer fails the build.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty_main.c CONTENT "int main(void) { return 0; }\n")
add_library(sonde_empty_main OBJECT ${PROJECT_BINARY_DIR}/empty_main.c)
function(sonde_check_links library)
  add_executable(${library}_links $<TARGET_OBJECTS:${library}>)
  target_link_libraries(${library}_links PRIVATE sonde_empty_main ${library})
  target_link_options(${library}_links PRIVATE -s LINKER:--no-gc-sections)
endfunction()

# sonde_module(NAME LIBRARY...): every C file below this folder, as the static library sonde_NAME.
function(sonde_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(sonde_${name} STATIC ${sources})
  target_link_libraries(sonde_${name} PUBLIC sonde_tool_flags ${ARGN})
  sonde_check_links(sonde_${name})
endfunction()
