"""The run folder: its versions, their files, and what is recorded of a training."""
