# Programs of the kinds that break profilers. Each checks itself and prints "ok".
add_custom_target(host_programs)
file(GLOB hosts CONFIGURE_DEPENDS programs/*.c programs/*.cc)
list(FILTER hosts EXCLUDE REGEX "/plugin[^/]*$")
foreach(source ${hosts})
  get_filename_component(name ${source} NAME_WE)
  sonde_test_program(host_${name} ${source})
  add_dependencies(host_programs program_host_${name})
  # The lazy binder does not fit on their small stacks.
  target_link_options(program_host_${name} PRIVATE "LINKER:-z,now")
endforeach()

function(host_plugin name source host)
  add_library(host_${name} MODULE programs/${source})
  target_link_libraries(host_${name} PRIVATE sonde_flags)
  target_compile_definitions(host_${name} PRIVATE ${ARGN})
  target_compile_options(host_${name} PRIVATE -O2 -g -fomit-frame-pointer -fno-builtin)
  set_target_properties(host_${name} PROPERTIES OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/plugins)
  add_dependencies(program_host_${host} host_${name})
endfunction()
host_plugin(plugin1 plugin.c dlopen_churn ID=1)
host_plugin(plugin2 plugin.c dlopen_churn ID=2)
host_plugin(plugin_cxx plugin_cxx.cc late_cxx)
