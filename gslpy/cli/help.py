"""A command's --help: examples, and then its options under headings, with the common ones first."""

from collections import defaultdict
from typing import Any

import click

OWN, RUNNING = "Options", "Running"  # the first heading and the last


class Option(click.Option):
    def __init__(self, *names: Any, heading: str = OWN, **settings: Any):
        super().__init__(*names, **settings)
        self.heading = heading


class Command(click.Command):
    def __init__(self, *arguments: Any, examples: tuple[str, ...] = (), **settings: Any):
        super().__init__(*arguments, **settings)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, self.examples)
        sections = defaultdict(list)
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections[getattr(param, "heading", RUNNING if "--help" in param.opts else OWN)].append(record)
        for heading in sorted(sections, key=lambda heading: (heading != OWN, heading == RUNNING)):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def write_examples(formatter: click.HelpFormatter, examples: tuple[str, ...]) -> None:
    """They are not wrapped, so that they can be copied."""
    if examples:
        with formatter.section("Examples" if len(examples) > 1 else "Example"):
            for example in examples:
                formatter.write(f"  gslpy {example}\n")
