"""From a Program to native code."""
