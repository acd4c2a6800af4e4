"""The last stage: measures each sample, and turns the measurements into a verdict."""
