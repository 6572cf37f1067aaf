"""The Python interface. Each module joins the store to the tasks for a few commands."""
