# Ships the current folder as a Python package beside the modules. Slicer ships only the files
# that it is given, so they are found here, where none can be forgotten.
macro(thoraxai_ship_package name)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
  list(FILTER resources EXCLUDE REGEX "\\.pyc?$|CMakeLists\\.txt$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources} WITH_SUBDIR)
endmacro()
