"""State that is more than arrays: plain values, state dicts and random generators.

Each is stored as a JSON document, and the arrays in it as variables below that.
"""
