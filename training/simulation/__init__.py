"""Seeded vessels, and their appearance in TOF-MRA and CTA. Arrays are (z, y, x), lengths are in mm."""
