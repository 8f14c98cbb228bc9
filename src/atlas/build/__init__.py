"""The stages, tasks and executors that write an atlas."""
