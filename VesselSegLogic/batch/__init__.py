"""Cohorts: a folder of scans in, a folder of masks and `summary.csv` out. Importing this loads no torch."""
