slicerMacroBuildScriptedModule(
  NAME EndplateRegistration
  SCRIPTS EndplateRegistration.py
  RESOURCES Resources/Icons/EndplateRegistration.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT EndplateRegistration.py)
endif()
