sonde_module(ui sonde_load sonde_report sonde_trace)

# Puts the pages in web/ inside the library. It takes CMake alone: no Node.js.
file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*)
set(embed ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
set(assets ${CMAKE_CURRENT_BINARY_DIR}/web_assets.c)
add_custom_command(OUTPUT ${assets}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/web -DOUTPUT=${assets} -P ${embed}
  DEPENDS ${pages} ${embed}
  COMMENT "Embedding the web pages"
  VERBATIM)
target_sources(sonde_ui PRIVATE ${assets})
