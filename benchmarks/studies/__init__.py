"""Measurements beyond the races, each under the name of the package that it is about."""
