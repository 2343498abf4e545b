"""Fast backends, which give the same numbers as the rules in less time or memory.

A rule's class names its kernel as `builtin_kernel`, and each kernel is tested against its rule.
"""
