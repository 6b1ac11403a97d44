slicerMacroBuildScriptedModule(
  NAME FractureScreening
  SCRIPTS FractureScreening.py
  RESOURCES Resources/Icons/FractureScreening.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT FractureScreening.py)
endif()
