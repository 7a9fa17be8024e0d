"""Logs: one JSON object a line, or readable lines on a terminal. Libraries' logs get the same format."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure(level: str) -> None:
    threshold = logging.getLevelNamesMapping()[level.upper()]
    terminal = sys.stderr.isatty()
    stamp: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="%H:%M:%S" if terminal else "iso", utc=not terminal),
    ]
    # Values are quoted, so that a user's text cannot steer the terminal.
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(repr_native_str=True)]
        if terminal
        else [structlog.processors.JSONRenderer(default=str)]
    )
    structlog.configure(
        processors=[*stamp, structlog.processors.format_exc_info, *render],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamp],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                *render,
            ],
        )
    )
    # Kopf announces each handler that succeeds, which is of use only when debugging.
    library_threshold = threshold if threshold == logging.DEBUG else max(threshold, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=library_threshold, force=True)
    logging.captureWarnings(True)
