"""agent-hook: the program that guards and records each hook."""
