# What the standalone tarball has beyond an installed tree, in the same layout. scripts/tarball
# builds the target sonde_standalone, and adds the libraries.
set(tree ${PROJECT_BINARY_DIR}/standalone)
add_custom_target(sonde_standalone)
get_property(agents DIRECTORY ../agent PROPERTY BUILDSYSTEM_TARGETS)
add_dependencies(sonde_standalone ${agents})

function(standalone_part target path)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH folder)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" SUFFIX "" EXCLUDE_FROM_ALL ON BUILD_WITH_INSTALL_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${tree}/${folder} LIBRARY_OUTPUT_DIRECTORY ${tree}/${folder})
  target_link_options(${target} PRIVATE -s)
  add_dependencies(sonde_standalone ${target})
endfunction()

function(bare_program target path)
  add_executable(${target} bare.c ${ARGN})
  target_link_libraries(${target} PRIVATE sonde_flags)
  target_compile_options(${target} PRIVATE -ffreestanding -fno-stack-protector -fno-lto -U_FORTIFY_SOURCE)
  target_link_options(${target} PRIVATE -nostdlib -static)
  standalone_part(${target} ${path})
endfunction()

bare_program(standalone_launcher bin/sonde launcher.c)
target_compile_definitions(standalone_launcher PRIVATE SONDE_RUNTIME_FOLDER="${SONDE_RUNTIME_FOLDER}")
bare_program(standalone_probe lib/sonde/signal-probe probe_calls.c ../cli/probe/main.c)

# Part of libiberty is under the LGPL, so it must be replaceable, and Debian has only an archive.
add_library(standalone_iberty SHARED ${PROJECT_BINARY_DIR}/empty_main.c)
target_compile_options(standalone_iberty PRIVATE -fvisibility=hidden)
target_link_libraries(standalone_iberty PRIVATE ${IBERTY_LIBRARY})
target_link_options(standalone_iberty PRIVATE LINKER:-u,cplus_demangle_v3_callback,-u,rust_demangle_callback)
standalone_part(standalone_iberty ${SONDE_RUNTIME_FOLDER}/libiberty.so)

# Unlike a RUNPATH, an RPATH also holds for the libraries' own libraries.
add_executable(standalone_program settle.c $<TARGET_OBJECTS:sonde_program>)
target_link_libraries(standalone_program PRIVATE
  -Wl,--push-state,--no-as-needed standalone_iberty -Wl,--pop-state
  $<TARGET_PROPERTY:sonde_program,LINK_LIBRARIES>)
target_link_options(standalone_program PRIVATE
  "LINKER:--disable-new-dtags,--wrap=setlocale,--export-dynamic-symbol=curl_easy_init")
set_target_properties(standalone_program PROPERTIES INSTALL_RPATH $ORIGIN)
add_dependencies(standalone_program sonde_program)
standalone_part(standalone_program ${SONDE_RUNTIME_FOLDER}/sonde)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/standalone.sh CONTENT [[
compiler=("@CMAKE_C_COMPILER@" "--sysroot=@CMAKE_SYSROOT@/")
iberty="@IBERTY_LIBRARY@" runtime="@SONDE_RUNTIME_FOLDER@" version="@PROJECT_VERSION@"
]] @ONLY)
