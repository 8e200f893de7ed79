"""A text for each row of a file, in a job that can be stopped and run again."""

from .file_job import Summary, generate_file

__all__ = ["Summary", "generate_file"]
