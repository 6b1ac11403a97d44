# Configures the extension at ${EXTENSION} against stand-ins for Slicer's macros, and with no compiler.
# What Slicer's build would install is copied to "modules" in the build folder.
cmake_minimum_required(VERSION 3.16.3)
project(Harness NONE)
macro(project)
endmacro()

set(Slicer_DIR ${CMAKE_CURRENT_SOURCE_DIR})
add_subdirectory(${EXTENSION} extension)
