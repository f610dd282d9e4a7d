"""Estimates under --time and --entity: what the clock, the entity and the past explain, and what is left."""
