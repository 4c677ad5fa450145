"""Simulation and training of the networks. Installed under the name `vesselseg_training`."""
