"""Follow a growing table: scan what is new, merge it with what is known, and publish."""
