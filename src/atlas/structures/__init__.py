"""Standardising, identity, fingerprints, graphs and fragments."""
