"""Models with the layers and shapes of those whose speeds the vendor publishes. Their weights mean nothing."""
