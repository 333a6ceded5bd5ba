"""Fitted models of other libraries, as ours."""
