slicerMacroBuildScriptedModule(
  NAME PleuraAI
  SCRIPTS PleuraAI.py
  RESOURCES Resources/Icons/PleuraAI.png Resources/UI/PleuraAI.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT PleuraAI.py)
endif()
