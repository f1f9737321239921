slicerMacroBuildScriptedModule(
  NAME NoduleFGP
  SCRIPTS NoduleFGP.py
  RESOURCES Resources/Icons/NoduleFGP.png Resources/UI/NoduleFGP.ui
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT NoduleFGP.py)
endif()
