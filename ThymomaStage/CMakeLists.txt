slicerMacroBuildScriptedModule(
  NAME ThymomaStage
  SCRIPTS ThymomaStage.py
  RESOURCES Resources/Icons/ThymomaStage.png Resources/UI/ThymomaStage.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ThymomaStage.py)
endif()
