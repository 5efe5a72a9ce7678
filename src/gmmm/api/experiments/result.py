"""The result of an experiment command, and its output directory."""

import filecmp
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from gmmm.errors import InputError
from gmmm.experiments.evidence import Evidence, write_evidence
from gmmm.experiments.summaries import Summary
from gmmm.formatting import write_json
from gmmm.reporting.blocks import Block, Page, Section, Text
from gmmm.reporting.html import write_page
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.reporting.pages.experiments.common import Tables
from gmmm.storage.output_directory import write_outputs
from gmmm.tables import write_csv

# A random assignment may already be in use, so replacing it requires `overwrite`.
_RANDOMIZED_TABLES = ("assignment", "schedule")


@dataclass(frozen=True, eq=False)
class Result[S: Summary](NotebookDisplay):
    record: S
    tables: Tables = field(repr=False)  # each saved as NAME.csv
    build_page: Callable[[S, Tables], Page] = field(repr=False)
    evidence: Mapping[str, Evidence] = field(default_factory=dict, repr=False)  # by file name

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The object that --json prints."""
        return self.record.to_dict()

    def save(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write summary.json, report.html, the tables and any evidence to the directory `out`."""
        output_directory = Path(out)
        for name in _RANDOMIZED_TABLES:
            if name in self.tables and not overwrite:
                _check_overwrite(output_directory / f"{name}.csv", self.tables[name])
        page = self.build_page(self.record, self.tables)
        with write_outputs(out, self.record.command) as staging:
            write_page(staging / "report.html", page.title, page.lead, page.sections)
            write_json(self.summary, staging / "summary.json")
            for name, table in self.tables.items():
                write_csv(table, staging / f"{name}.csv")
            for name, evidence in self.evidence.items():
                write_evidence(evidence, staging / name)
        return output_directory

    def build_blocks(self) -> Iterable[Section | Block]:
        page = self.build_page(self.record, self.tables)
        return [Section(page.title, [Text(page.lead)]), *page.sections]


def save_result[S: Summary](
    result: Result[S], out: str | Path | None, overwrite: bool = False
) -> Result[S]:
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def name_evidence_files(records: Iterable[Evidence | None]) -> dict[str, Evidence]:
    """File names by outcome order: evidence.toml, evidence-2.toml, and so on."""
    return {
        "evidence.toml" if number == 1 else f"evidence-{number}.toml": record
        for number, record in enumerate(records, 1)
        if record
    }


def list_usable_evidence(files: Mapping[str, Evidence]) -> dict[str, str]:
    """The file for each outcome that can calibrate a fit."""
    return {record.outcome: name for name, record in files.items() if record.is_usable}


def resolve_seed(seed: int | None) -> int:
    if seed is not None and seed < 0:
        raise InputError(f"--seed is {seed}. Give a whole number from 0 up.")
    return secrets.randbelow(10**9) if seed is None else seed


def format_date(date: pd.Timestamp) -> str:
    return f"{date:%Y-%m-%d}"


def _check_overwrite(path: Path, table: pd.DataFrame) -> None:
    if not path.exists():
        return
    with TemporaryDirectory() as temporary_directory:
        write_csv(table, new_path := Path(temporary_directory) / path.name)
        if not filecmp.cmp(path, new_path, shallow=False):
            raise InputError(
                f"{path} holds another draw, which a running experiment may need. "
                "Choose another --out, or pass --overwrite."
            )
