# Run as a script: turns the pages in SOURCE into the C file OUTPUT, for ui/assets.h.

cmake_policy(VERSION 3.22)

set(standalone_styles style/base.css style/flame.css)
set(standalone_entry standalone.js)

# Appends the module and, before it, those that it imports, to `bundle` as one plain script.
# They share one scope there, so their top-level names must differ.
macro(bundle_module)
  if(NOT "${ARGV0}" IN_LIST bundled)
    list(APPEND bundled ${ARGV0})
    file(READ ${SOURCE}/${ARGV0} text)
    string(REGEX MATCHALL "from \"\\.[^\"]+\"" imports "${text}")
    foreach(import ${imports})
      string(REGEX REPLACE "from \"(.*)\"" "${ARGV0}/../\\1" import "${import}")
      cmake_path(NORMAL_PATH import)
      bundle_module(${import})
    endforeach()
    file(READ ${SOURCE}/${ARGV0} text)
    string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
    string(REPLACE "\nexport " "\n" text "${text}")
    string(APPEND bundle "${text}")
  endif()
endmacro()

# Appends the text's bytes, and a zero, as an initializer of struct web_asset.
function(append_asset name text)
  string(HEX "${text}" bytes)
  string(SHA256 digest "${text}")
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(REGEX REPLACE "(..)" "0x\\1," digest "${digest}")
  string(APPEND code "{\"${name}\", (const char *)(const unsigned char[]){${bytes}0}, {${digest}}}")
  set(code "${code}" PARENT_SCOPE)
endfunction()

set(code "#include \"ui/assets.h\"\n\nconst struct web_asset web_assets[] = {\n")
file(GLOB_RECURSE pages RELATIVE ${SOURCE} ${SOURCE}/*.html ${SOURCE}/*.js ${SOURCE}/*.css
  ${SOURCE}/*.svg)
list(REMOVE_ITEM pages ${standalone_entry})
foreach(page ${pages})
  file(READ ${SOURCE}/${page} text)
  append_asset(${page} "${text}")
  string(APPEND code ",\n")
endforeach()

string(APPEND code "{0}};\n\nconst struct web_asset web_standalone_script = ")
bundle_module(${standalone_entry})
append_asset(script "${bundle}")

string(APPEND code ";\n\nconst struct web_asset web_standalone_style = ")
foreach(style ${standalone_styles})
  file(READ ${SOURCE}/${style} text)
  string(APPEND styles "${text}")
endforeach()
append_asset(style "${styles}")
file(WRITE ${OUTPUT} "${code};\n")
