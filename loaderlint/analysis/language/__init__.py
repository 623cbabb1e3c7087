"""Python itself: scopes, values, calls, classes and containers."""
