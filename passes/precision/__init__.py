"""Makes a float32 graph compute in less, by inserting casts. docs/precision.md states the policy for users."""
