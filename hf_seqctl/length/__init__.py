"""Counting length, and the rules that hold generation to a budget."""
