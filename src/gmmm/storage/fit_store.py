"""Write and read a fit's files. Reading needs none of the study's own files."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from gmmm.config.study import Study
from gmmm.errors import InputError
from gmmm.fitting.result import FitResult, ResolvedPriors
from gmmm.fitting.summary import FitSummary
from gmmm.fitting.tables import build_contribution_table
from gmmm.formatting import write_json
from gmmm.storage.inference_data import DERIVED_DIMS, write_inference_data
from gmmm.storage.migrations import migrate_fit
from gmmm.storage.netcdf import read_group
from gmmm.storage.output_directory import MANIFEST_FILE, SUMMARY_FILE
from gmmm.storage.schema import FORMAT, decode_value, encode_value
from gmmm.tables import write_csv


def write_fit(fitted: FitResult, directory: Path) -> None:
    """Write into an empty directory, such as `replace_fit` yields."""
    arrays: dict[str, NDArray[Any]] = {"training": fitted.training}
    priors = ResolvedPriors.from_model(fitted.model)
    records = {"panel": fitted.panel, "design": fitted.design, "priors": priors}
    manifest = {
        "format": FORMAT,
        "gmmm": version("gmmm"),
        "study": fitted.study.model_dump(mode="json", exclude_none=True),
        **{key: encode_value(record, arrays, key) for key, record in records.items()},
    }
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    write_json(fitted.summary.to_dict(), directory / SUMMARY_FILE)
    np.savez(directory / "data.npz", allow_pickle=False, **arrays)
    write_csv(build_contribution_table(fitted), directory / "contributions.csv")
    write_inference_data(fitted, directory / "posterior.nc")


def read_fit(directory: Path) -> FitResult:
    if not (directory / MANIFEST_FILE).is_file():
        raise InputError(
            f"{directory}: there is no fit here. Create one with `gmmm fit STUDY --out DIR`."
        )
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_text(encoding="utf-8"))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{directory}: gmmm {manifest['gmmm']} saved this fit in format "
                f"{manifest['format']}, and this release reads up to {FORMAT}. Upgrade to open it."
            )
        summary = FitSummary.model_validate_json((directory / SUMMARY_FILE).read_bytes())
        manifest, draws = migrate_fit(
            manifest, read_group(directory / "posterior.nc", "posterior"), summary
        )
        with np.load(directory / "data.npz") as arrays:
            return FitResult(
                study=Study.model_validate(manifest["study"]),
                panel=decode_value(manifest["panel"], arrays),
                training=arrays["training"],
                design=decode_value(manifest["design"], arrays),
                draws={name: x for name, x in draws.items() if name not in DERIVED_DIMS},
                stats=read_group(directory / "posterior.nc", "sample_stats"),
                summary=summary,
                priors=decode_value(manifest["priors"], arrays),
            )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{directory}: this fit is damaged ({error}). Restore it from a copy, or fit again."
        ) from error
