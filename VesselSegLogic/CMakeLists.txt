# The engine is installed as a package beside VesselSegExtension.py.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.pt *.nii.gz)

slicerMacroBuildScriptedModule(NAME VesselSegLogic SCRIPTS ${scripts} RESOURCES ${resources} WITH_SUBDIR)
