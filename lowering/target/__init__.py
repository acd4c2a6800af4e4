"""The chips, and what is known of them."""
