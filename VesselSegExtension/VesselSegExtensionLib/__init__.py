"""The Slicer side of VesselSeg. Names follow Slicer's camelCase, and nothing here imports torch."""
