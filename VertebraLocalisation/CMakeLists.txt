slicerMacroBuildScriptedModule(
  NAME VertebraLocalisation
  SCRIPTS VertebraLocalisation.py
  RESOURCES Resources/Icons/VertebraLocalisation.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT VertebraLocalisation.py)
endif()
