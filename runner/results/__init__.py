"""This package has the stored format of a run, and its words. It knows neither the engine nor the reports."""
