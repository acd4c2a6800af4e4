"""The first stage: gets both sides' outputs for a sample."""
