# Each programs/NAME.c is built as programs/bench_NAME, in the way of the test programs.
add_custom_target(benchmarks)
add_dependencies(benchmarks sonde_program sonde_agent)

file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/*.cc)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  sonde_test_program(bench_${name} ${source})
  add_dependencies(benchmarks program_bench_${name})
endforeach()

# The tracing and web suites make their large traces with this.
add_dependencies(benchmarks trace_synth)

# The history suite records a simulated week with this.
add_dependencies(benchmarks history_synth)

# The attach suite refuses perf events with this.
add_dependencies(benchmarks program_forbid)
