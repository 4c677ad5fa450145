"""From any vessel mask to centrelines, measurements and surfaces, and tools to correct it. Points are LPS mm."""
