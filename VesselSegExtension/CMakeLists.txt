# Slicer leaves out any file that is not listed, and says nothing, so the lists are made by pattern.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.png *.ui)

slicerMacroBuildScriptedModule(NAME VesselSegExtension SCRIPTS ${scripts} RESOURCES ${resources})
