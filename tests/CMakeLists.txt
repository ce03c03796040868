# Unit tests run under ctest. Tests that use Sonde as a person would run under pytest.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Spelt out, since clang-tidy's default is older than gcc's.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-std=gnu++17>)

# sonde_unit_tests(LIBRARY...): one test for each *_test.c in this folder.
function(sonde_unit_tests)
  get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB sources CONFIGURE_DEPENDS *_test.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${area}_${name} ${source})
    target_link_libraries(${area}_${name} PRIVATE sonde_tool_flags PkgConfig::CMOCKA ${ARGN})
    target_include_directories(${area}_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    add_test(NAME ${area}.${name} COMMAND ${area}_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${area}.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()
endfunction()

# sonde_test_program(NAME SOURCE...): a program to be profiled, built as programs/NAME,
# optimized and without frame pointers, as distributions build theirs.
# Ubuntu fortifies by default, which would put inlined frames such as `read` on its stacks.
function(sonde_test_program name)
  add_executable(program_${name} ${ARGN})
  target_link_libraries(program_${name} PRIVATE sonde_flags Threads::Threads)
  target_include_directories(program_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(program_${name} PRIVATE
    -O2 -g -fomit-frame-pointer -fno-builtin -U_FORTIFY_SOURCE)
  set_target_properties(program_${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endfunction()

file(GLOB areas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM areas REPLACE "/.*" "")
foreach(area ${areas})
  add_subdirectory(${area})
endforeach()
