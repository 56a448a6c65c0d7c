"""The page's persistent state: a directory with labels.json and one HDF5 file for each set of added echoes.

The field names of `Edit` and `Record` are the keys of labels.json. Changing one needs a migration.
"""

import json
import secrets
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from radarshot.echoes import Echoes
from radarshot.exceptions import FileFormatError, InvalidParameterError, Option, OutputExistsError
from radarshot.io import load, save
from radarshot.persistence.atomic import write_atomically

FORMAT_VERSION = 2


class Edit(BaseModel, extra="forbid"):
    """One change, the unit of undo and redo. Echoes are addressed by `compute_echo_ids`."""

    description: str
    # The new label of each echo ID. None removes the label.
    labels: dict[str, str | None] = {}
    # (old name, new name) of a class. A new name of None removes the labels of the class.
    renamed_class: tuple[str, str | None] | None = None
    # Whether all labels that came with the data are removed first, also from files that appear later.
    clears_labels: bool = False
    # The display name of each file in the journal directory that joins the dataset.
    added_files: dict[str, str] = {}
    # The part of the added files' paths that labeled them, if any.
    label_origin: str | None = None
    removed_files: list[str] = []
    # Whether this edit gave priority to a source that had changed since the earlier edits.
    restores_source: bool = False


class Record(BaseModel, extra="forbid"):
    """The contents of labels.json."""

    format_version: int = FORMAT_VERSION
    token: str
    # The read options that were entered on the page.
    options: dict[str, Any] = {}
    edits: list[Edit] = []
    # The redo stack. Its last edit is redone first.
    undone_edits: list[Edit] = []
    # The latest read options, for each choice of variable and axes. Echo IDs depend on them.
    previous_options: dict[str, dict[str, Any]] = {}
    # A hash of the source's own labels at the time of the last edit.
    source_digest: str | None = None
    dismissed_notices: list[str] = []


class Journal:
    """Writes each change to disk before it takes effect. A file lock admits one server at a time."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._path = directory, directory / "labels.json"
        if not self._path.exists() and any(path.name[0] != "." for path in directory.glob("*")):
            raise OutputExistsError(
                t"{directory} holds other files. Set {Option('labels')} to a new directory."
            )
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(directory / ".lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise InvalidParameterError(
                t"{directory} is locked: these echoes are already being served. Use or stop that server, "
                t"or set {Option('labels')} to another directory for a second set of labels."
            ) from None
        self.record = self._read_record() if self._path.exists() else Record(token=secrets.token_hex(16))
        self.update()

    def update(self, **changes: Any) -> None:
        """Replace fields of `record`."""
        record = self.record.model_copy(update=changes)
        with write_atomically(self._path, overwrite=True) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(record.model_dump_json(), encoding="utf-8")
        self.record = record

    def list_added_files(self) -> dict[str, str]:
        """Return the display name of each added file that has not been removed, in order of addition."""
        files: dict[str, str] = {}
        for edit in self.record.edits:
            files |= edit.added_files
            for name in edit.removed_files:
                files.pop(name, None)
        return files

    def load_echoes(self, name: str) -> Echoes:
        return load(self.directory / name)

    def save_echoes(self, echoes: Echoes) -> str:
        """Write `echoes` to a new file, and return its name."""
        numbers = [int(path.stem.removeprefix("added-")) for path in self.directory.glob("added-*.h5")]
        name = f"added-{max(numbers, default=0) + 1:06}.h5"
        save(echoes, self.directory / name)
        return name

    def close(self) -> None:
        self._lock.release()

    def _read_record(self) -> Record:
        try:
            fields = json.loads(self._path.read_bytes())
            if fields["format_version"] == 1:
                fields = _migrate_version_1(fields, self.directory)
            if fields["format_version"] == FORMAT_VERSION:
                return Record(**fields)
        except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError:
            raise FileFormatError(
                t"{self._path} is corrupt. Repair it, or set {Option('labels')} to a new directory."
            ) from None
        raise FileFormatError(
            f"{self._path} has format_version {fields['format_version']}, but this radarshot reads up to "
            f"{FORMAT_VERSION}. Upgrade radarshot."
        )


def _migrate_version_1(fields: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Convert format 1, in which a step has one label and every added-*.h5 file is part of the dataset."""
    edits = [
        Edit(description=f"added {path.name}", added_files={path.name: path.name})
        for path in sorted(directory.glob("added-*.h5"))
    ]
    for step in fields["steps"]:
        renamed_class = None if step["target"] is None else (step["target"], step["label"])
        labels = dict.fromkeys(step["keys"], step["label"])
        edits.append(Edit(description=step["text"], labels=labels, renamed_class=renamed_class))
    return {"format_version": 2, "token": fields["token"], "options": fields["options"], "edits": edits}
