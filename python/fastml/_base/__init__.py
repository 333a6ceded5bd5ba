"""What all estimators share: input checks, parameters, threads and protocols."""
