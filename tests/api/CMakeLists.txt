sonde_test_program(embedded programs/embedded.c)
target_link_libraries(program_embedded PRIVATE sonde_agent)

# The allocator comes first, and hides malloc from the agent.
sonde_test_program(embedded_behind_jemalloc programs/embedded.c)
target_link_libraries(program_embedded_behind_jemalloc PRIVATE jemalloc sonde_agent)

foreach(source fibers/fibers.c labels/labels.cc own_server/own_server.c)
  get_filename_component(name ${source} NAME_WE)
  sonde_test_program(example_${name} ${PROJECT_SOURCE_DIR}/examples/${source})
  target_link_libraries(program_example_${name} PRIVATE sonde_agent)
endforeach()
