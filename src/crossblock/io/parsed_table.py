"""One file's samples by its columns, with conversion to numbers or labels on request."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from crossblock.core.arrays import Array, split_batches
from crossblock.data.dataset import Block, StoredFrame
from crossblock.data.genotypes import (
    MAX_CALL_LENGTH,
    find_call_spellings,
    has_variant_spellings,
    is_call,
)
from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex
from crossblock.data.text import find_respellings, normalize_text
from crossblock.errors import InputError, Message, Parameter
from crossblock.io.cells import BOOLEANS, Notation, is_measurement, is_mostly_numeric, is_quantity
from crossblock.io.options import EXCLUDE

_BATCH_CELL_COUNT = 1 << 20


@dataclass(frozen=True)
class ParsedTable:
    """Cells are validated only on request, since unused rows and columns may hold anything."""

    name: str
    cells: pd.DataFrame
    """Indexed by ID. Columns that hold only numbers are numeric, and the others raw text."""
    notation: Notation
    log: ImportLog
    id_column: str | None = None
    is_numbered: bool = False
    """Whether the IDs are generated row numbers."""
    is_array: bool = False
    """Whether the format cannot store IDs or column names."""
    annotations: pd.DataFrame | None = None
    """With samples in columns: the columns that describe the variables."""
    metadata_columns: Sequence[str] = ()
    """The columns that describe the samples, and are variables only if named."""
    pedigree_ids: pd.Index | None = None
    """In PLINK's files: each sample's ``family_individual``."""

    @property
    def ids(self) -> pd.Index:
        return self.cells.index

    @property
    def named_ids(self) -> set[str]:
        """The IDs that the file states, and so can share with another file."""
        return set() if self.is_numbered else set(self.ids.tolist())

    @cached_property
    def columns(self) -> list[str]:
        return self.cells.columns.tolist()

    @property
    def variable_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.metadata_columns]

    @cached_property
    def name_index(self) -> NameIndex:
        return NameIndex(self.columns, self.name)

    def has_column(self, name: str) -> bool:
        return name in self.cells.columns

    def replace_ids(self, ids: pd.Index) -> Self:
        return replace(self, cells=self.cells.set_axis(ids), is_numbered=False)

    def drop_columns(self, names: Collection[str]) -> Self:
        metadata = [name for name in self.metadata_columns if name not in names]
        return replace(self, cells=self.cells.drop(columns=list(names)), metadata_columns=metadata)

    def get_stored(self, samples: pd.Index | None, columns: Sequence[str]) -> StoredFrame | None:
        """Part of the table, if all its `columns` stay on disk."""
        return None

    def get_numeric_block(self, samples: pd.Index, columns: Sequence[str]) -> Block:
        """Part of the table, without those `columns` that hold text. Booleans are 0 and 1."""
        frame = self.parse_values(samples, columns, booleans=set(columns))
        return frame.select_dtypes("number")

    def get_annotations(self, variables: pd.Index) -> pd.DataFrame:
        """A row for each variable. It has no columns unless the file has annotations."""
        annotations = pd.DataFrame() if self.annotations is None else self.annotations
        return annotations.reindex(variables).rename_axis("variable")

    def parse_labels(self, column: str, known: Collection[str] = ()) -> pd.Series:
        """A column as text, with one spelling for each label: the `known` one, if any."""
        return self._to_labels(self._get_cells([column])[column], known)

    def parse_values(
        self,
        samples: pd.Index | None = None,
        columns: Sequence[str] | None = None,
        *,
        labels: Mapping[str, Collection[str]] = frozendict(),
        lenient: Collection[str] = (),
        numeric: Collection[str] = (),
        booleans: Collection[str] = (),
    ) -> pd.DataFrame:
        """Part of the table, with each column as numbers or as labels.

        The keys of `labels` stay text, spelled like their known labels. Text among numbers is an
        error, except in `lenient` columns, which become labels. `numeric` columns allow no text.
        In those and in `booleans`, true and false are 1 and 0; elsewhere they are labels.
        """
        frame = self.cells if columns is None else self._get_cells(columns)
        if samples is not None and not samples.equals(frame.index):
            frame = frame.reindex(samples)
        parsed = {n: self._to_labels(frame[n], known) for n, known in labels.items() if n in frame}
        names_by_dtype: dict[object, list[str]] = {}
        for name, dtype in frame.select_dtypes(exclude=["number", "category"]).dtypes.items():
            if name not in labels:
                names_by_dtype.setdefault(dtype, []).append(name)
        for names in names_by_dtype.values():
            for batch in split_batches(len(names), len(frame), _BATCH_CELL_COUNT):
                parsed |= self._parse_columns(frame[names[batch]], lenient, numeric, booleans)
        frame = replace_columns(frame, parsed)
        self._validate_finite(frame.drop(columns=list(lenient)) if lenient else frame)
        return frame

    def _get_cells(self, columns: Sequence[str]) -> pd.DataFrame:
        return self.cells if columns == self.columns else self.cells[list(columns)]

    def _parse_columns(
        self,
        frame: pd.DataFrame,
        lenient: Collection[str],
        numeric: Collection[str],
        booleans: Collection[str],
    ) -> dict[str, object]:
        """The columns that parsing changes. Each distinct text in `frame` is parsed once."""
        arrays = [column.array for _, column in frame.items()]
        stacked = arrays[0]._concat_same_type(arrays)  # `pd.concat` would also join the indexes.
        codes, distinct = stacked.factorize()
        texts = self._normalize_distinct(distinct)
        is_normalized = stacked.dtype == "str" and texts[:-1] == distinct.tolist()
        codes = codes.reshape(frame.shape[::-1])
        is_normalized &= not self._unify_calls(codes, texts)
        labels = stacked if is_normalized else pd.array(texts, dtype=str).take(codes.ravel())
        numbers = [np.nan if text is None else self.notation.parse_number(text) for text in texts]
        values, is_word = np.array(numbers, dtype=float), np.array([n is None for n in numbers])
        words = list(filter(None, compress(texts, is_word)))
        ambiguous = {*filter(is_measurement, words), *find_respellings(words)}
        is_ambiguous = ~np.isnan(values) | [text in ambiguous for text in texts]
        has_words, has_ambiguity = is_word[codes].any(axis=1), is_ambiguous[codes].any(axis=1)
        truth = np.full(len(texts), np.nan)
        truth[is_word] = [BOOLEANS.get(word.lower(), np.nan) for word in words]
        is_boolean = ~np.isnan(truth) | [text is None for text in texts]
        parsed: dict[str, object] = {}
        for j, name in enumerate(frame.columns.tolist()):
            if not has_words[j]:
                parsed[name] = values[codes[j]]
            elif (name in numeric or name in booleans) and is_boolean[codes[j]].all():
                parsed[name] = truth[codes[j]]
            elif has_ambiguity[j] or name in numeric:
                cells = [texts[code] or "" for code in codes[j].tolist()]
                is_mixed = name not in lenient and is_mostly_numeric(list(filter(None, cells)))
                if is_mixed or name in numeric:
                    row = is_word[codes[j]].argmax()
                    raise self._create_text_error(cells[row], frame.index[row], name)
                parsed[name] = self._to_labels(frame[name])
            elif not is_normalized:
                parsed[name] = labels[j * len(frame) : (j + 1) * len(frame)]
        return parsed

    def _unify_calls(
        self, codes: Array, texts: list[str | None], known: Collection[str] = ()
    ) -> bool:
        """Give each genotype one code in each row of `codes`. Returns whether any changed.

        A `known` spelling that `texts` lacks is inserted before its final None.
        """
        calls = [text for text in texts if text and len(text) <= MAX_CALL_LENGTH and is_call(text)]
        if not (known or has_variant_spellings(calls)) or not calls:
            return False
        is_genotype = np.array([text is None or text in calls for text in texts])[codes].all(axis=1)
        masks = {call: np.array([text == call for text in texts]) for call in calls}
        presence = np.column_stack([mask[codes].any(axis=1) for mask in masks.values()])
        changes = {}
        for pattern in np.unique(presence[is_genotype], axis=0):
            rows = is_genotype & (presence == pattern).all(axis=1)
            spellings = find_call_spellings(list(compress(calls, pattern)), known)
            for call, spelling in spellings.items():
                if spelling not in texts:
                    texts.insert(-1, spelling)
                    masks = {c: np.append(mask, False) for c, mask in masks.items()}
                code = -1 if spelling is None else texts.index(spelling)
                row_codes = codes[rows]
                has_call = masks[call][row_codes]
                codes[rows] = np.where(has_call, code, row_codes)
                changes[call] = f"{call} as {spelling or 'missing'}"
        subject = f"Respelled genotype calls in {self.name}"
        self.log.add_entry("respelled_calls", subject, sorted(changes.values()))
        return bool(changes)

    def _normalize_distinct(self, distinct: ExtensionArray) -> list[str | None]:
        """Cells as text, or None if missing. A final None serves `factorize`'s code -1."""
        texts = map(normalize_text, map(self.notation.restore_text, distinct.tolist()))
        return [*(None if self.notation.is_missing(text) else text for text in texts), None]

    def _to_labels(self, column: pd.Series, known: Collection[str] = ()) -> pd.Series:
        codes, distinct = column.array.factorize()
        texts = self._normalize_distinct(distinct)
        self._unify_calls(codes[None], texts, known)
        if find_respellings(filter(None, texts), known):
            spellings = find_respellings(filter(None, np.array(texts, dtype=object)[codes]), known)
            texts = [spellings.get(text or "", text) for text in texts]
            subject = f"Labels in column '{column.name}' of {self.name} that differ only in case"
            self.log.add_entry("respelled_labels", subject, map(" as ".join, spellings.items()))
        return pd.Series(pd.array(texts, dtype=str).take(codes), column.index, name=column.name)

    def _create_text_error(self, text: str, sample: str, column: str) -> InputError:
        has_mark = is_quantity(text) and ("," in text or "." in text) and text[0].isdigit()
        hint = Message("If it is a number, name the decimal mark with ", Parameter("decimal"), ". ")
        return InputError(
            f"{self.name}, sample '{sample}', column '{column}': '{text}' is not a number. ",
            hint if has_mark else "",
            Message("If it marks a missing value, add ", Parameter("missing", text), ". "),
            Message("Otherwise correct it, or leave the column out with ", EXCLUDE, "."),
        )

    def _validate_finite(self, frame: pd.DataFrame) -> None:
        floats = frame.select_dtypes("floating")
        if (is_infinite := np.isinf(floats.to_numpy())).any():
            row, column = np.argwhere(is_infinite)[0]
            parameter = Parameter("missing", str(floats.iat[row, column]))
            raise InputError(
                f"{self.name}, sample '{frame.index[row]}', column '{floats.columns[column]}': "
                "the value is infinite, as after a division by zero or the log of zero. ",
                Message("Correct it, or treat it as missing with ", parameter, "."),
            )


def generate_row_ids(row_count: int, offset: int = 0) -> pd.Index:
    return pd.RangeIndex(offset + 1, offset + row_count + 1, name="id").astype(str)


def replace_columns[K: Hashable](frame: pd.DataFrame, columns: Mapping[K, object]) -> pd.DataFrame:
    """Replace `columns` in one operation. Separate assignments take quadratic time."""
    if not columns:
        return frame
    replacements = pd.DataFrame(columns, frame.index)
    return pd.concat([frame.drop(columns=list(columns)), replacements], axis=1)[frame.columns]


def find_text_columns(block: Block) -> list[str]:
    is_text = np.array([dtype.kind not in "iuf" for dtype in block.dtypes.tolist()], bool)
    return list(block.columns[is_text])
