"""The loader, the step and the loop."""
