"""How sure a dependence is. docs/inference.md has the numbered equations."""
