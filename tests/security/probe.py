"""What a model's process would take for a folder."""

from pathlib import Path


def is_folder(spec, _channel):
    return Path(spec["location"]).is_dir()


def as_job(attempt):
    return attempt.supervise("tests.security.probe:is_folder", attempt.job.params, lambda _: None)
