cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(ThoraxAI)

# The catalogue needs the three addresses once the repository is public.
set(EXTENSION_HOMEPAGE "" CACHE STRING "Address of the README")
set(EXTENSION_ICONURL "" CACHE STRING "Address of Resources/ThoraxAI.png")
set(EXTENSION_SCREENSHOTURLS "" CACHE STRING "Address of docs/images/pleura-panel.png")
set(EXTENSION_CONTRIBUTORS "The ThoraxAI contributors")
set(EXTENSION_DESCRIPTION "Outlines, measures and scores pleural effusion, thymoma and lung nodules on chest CT, with tools to label and review cases. For research use; not a medical device.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})
include(CMake/ShipPackage.cmake)

add_subdirectory(thoraxai)
add_subdirectory(ThoraxAILib)
add_subdirectory(PleuraAI)
add_subdirectory(ThymomaStage)
add_subdirectory(NoduleFGP)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
