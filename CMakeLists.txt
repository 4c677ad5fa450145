cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)
project(VesselSeg)

# Where the repository is published. The catalogue entry, VesselSeg.json, names the same place.
set(VESSELSEG_REPOSITORY "https://example.org/SlicerVesselSeg" CACHE STRING "The repository's web address")

set(EXTENSION_HOMEPAGE "${VESSELSEG_REPOSITORY}")
set(EXTENSION_CONTRIBUTORS "The VesselSeg developers")
set(EXTENSION_DESCRIPTION "Segments the brain's vessels in TOF-MRA and CTA with one click, in seconds, without a GPU or a network.")
set(EXTENSION_ICONURL "${VESSELSEG_REPOSITORY}/raw/main/VesselSegExtension/Resources/Icons/VesselSegExtension.png")
set(EXTENSION_SCREENSHOTURLS "${VESSELSEG_REPOSITORY}/raw/main/docs/images/result.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(VesselSegExtension)
add_subdirectory(VesselSegLogic)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
