"""Holds what every layer may use, such as errors and dtypes. It knows no loader or dataset."""
