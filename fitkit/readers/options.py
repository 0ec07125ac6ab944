"""The options that say where a table is, how to read it and which columns to fit."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator, model_validator

from fitkit.data.checks import the_weighing
from fitkit.data.columns import WEIGHINGS
from fitkit.data.level_order import Categories
from fitkit.errors import FitError
from fitkit.options import OptionError, Options

Column = StrictInt | str
Level = StrictBool | StrictInt | StrictFloat | str
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
_LINE_RANGE = re.compile(r"\s*(\d{1,12})\s*(?:(-)\s*(\d{1,12})?\s*)?", re.ASCII)


class Normalize(Options):
    """y as a percentage of control rows."""

    control: str = Field(description='The rows whose mean is 100, as in: dose == 0, or: drug == "DMSO".')
    blank: str | None = Field(None, description="The rows whose mean is 0. They are not fitted.")
    within: Column | list[Column] | None = Field(
        None, description="The columns, such as plate, whose groups have their own controls. By default `by`."
    )


class Source(Options):
    """A table, and the columns of it to fit."""

    path: str | None = Field(
        None, description="A text table, a workbook or a Parquet file; '-' is standard input."
    )
    columns: dict[str, list[Any]] | None = Field(
        None, description="The table itself, in place of a file: a list of values for each column name."
    )
    x: Column | list[Column] | None = Field(
        None,
        description="The predictors: a name, a position from 1, an expression, a list of these, "
        "or '*' for every other column of numbers.",
    )
    categories: Column | list[Column] | dict[str, list[Level] | None] | None = Field(
        None,
        description="Further predictors that are categories, even if their labels are numbers. "
        "A mapping gives their levels in order, as in {tension: [L, M, H]}.",
    )
    y: Column | list[Column] | dict[str, list[Column]] | None = Field(
        None,
        description="What to fit: a name, a position or an expression. A list or '*' gives a curve for each "
        "column; a mapping gives a curve for each list of replicate columns.",
    )
    sigma: Column | StrictFloat | list[Column] | None = Field(
        None,
        description="Known standard deviations: a column, an expression, a constant such as 0.5, "
        "or a list with one for each y.",
    )
    weights: Column | StrictFloat | list[Column] | None = Field(
        None, description="Relative weights, proportional to 1/variance, given as for sigma."
    )
    trials: Column | StrictFloat | list[Column] | None = Field(
        None, description="What y counts successes out of, given as for sigma. The curve is the probability."
    )
    exposure: Column | StrictFloat | list[Column] | None = Field(
        None,
        description="The time or population in which y was counted, as for sigma. The curve is the rate.",
    )
    censored: Column | list[Column] | None = Field(
        None, description="-1 where the true value is at most y, 1 where it is at least y, else 0."
    )
    sigma_x: Column | StrictFloat | None = Field(
        None, description="Known standard deviations of x, beside sigma."
    )
    subject: Column | None = Field(
        None, description="The column that says which animal, patient, plot or batch each row came from."
    )
    covariance: str | list[list[float]] | None = Field(
        None, description="The known covariance of y, in place of sigma: a table's path, or a list of rows."
    )
    by: Column | list[Column] | None = Field(
        None, description="Fit a curve for each value of this column, or each combination of these."
    )
    stack: bool = Field(False, description="Treat the y columns as replicates of one curve.")
    where: str | None = Field(
        None, description='Keep only the rows where this holds, as in: time > 5 and sample == "A".'
    )
    normalize: Normalize | None = Field(
        None, description="Fit y as a percentage of control rows. A condition alone stands for `control`."
    )
    missing: Literal["error", "drop"] | None = Field(
        None,
        description="What a missing value does. By default it is an error, except that a blank cell "
        "among several curves or replicates is left out and counted.",
    )
    missing_values: list[StrictFloat | str] = Field(
        [], description="Further cells that mean 'missing', such as OVRFLW or -999."
    )
    sheet: Column | None = Field(
        None, description="A workbook's sheet, by name or position. By default, the first with a table."
    )
    delimiter: str | None = Field(
        None, description="What separates the cells: one character, 'tab' or 'space'. Found by default."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark; the other mark then groups thousands. Found by default."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year in dates such as 01/02/2024."
    )
    date_format: str | None = Field(
        None, description="How the dates in x are written, in the codes of strptime, such as %Y.%m or %b-%y."
    )
    clock: Literal["h:m", "m:s"] | None = Field(
        None, description="Whether a time such as 12:30, with no date, is hours or minutes first."
    )
    time_unit: Literal["second", "minute", "hour", "day", "year"] | None = Field(
        None, description="The unit that dates are counted in. By default it suits their span."
    )
    header: StrictBool | Annotated[StrictInt, Field(ge=1)] | None = Field(
        None,
        description="The line that names the columns; true for the first line, false for none. "
        "Found by default.",
    )
    skip_lines: list[Column] = Field(
        [], description="Lines of the file to pass over: numbers, or ranges such as 20-25 and 40-."
    )
    keep_lines: list[Column] = Field(
        [],
        description="Lines that are data, though like a total, filler or a missing code; as for skip_lines.",
    )
    hidden_rows: Literal["keep", "drop"] | None = Field(
        None, description="Whether to fit a sheet's hidden or filtered rows. By default they are an error."
    )
    flags: list[str] = Field([], description="Further marks that may follow a number, such as d in '14.1 d'.")
    pad: bool = Field(False, description="Read a short row as if its last cells were blank.")
    encoding: str | None = Field(None, description="The text encoding, such as cp1252. Found by default.")

    @field_validator("missing_values", "skip_lines", "keep_lines", "flags", mode="before")
    @classmethod
    def _one_is_a_list(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]

    @field_validator("normalize", mode="before", json_schema_input_type=Normalize | str | None)
    @classmethod
    def _a_condition_names_the_controls(cls, given: Any) -> Any:
        return {"control": given} if isinstance(given, str) else given

    @field_validator("columns", "y", mode="before")
    @classmethod
    def _keys_are_names(cls, given: Any) -> Any:
        return {str(key): value for key, value in given.items()} if isinstance(given, dict) else given

    @field_validator("categories", mode="before")
    @classmethod
    def _orders_are_lists(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        Categories.parse(given)
        return {str(key): order for key, order in given.items()} or None

    @field_validator("skip_lines", "keep_lines")
    @classmethod
    def _lines_or_ranges(cls, given: list[int | str]) -> list[int | str]:
        for item in given:
            _line_range(item)
        return given

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        mark = given and _DELIMITER_NAMES.get(given, given)
        if mark is not None and (len(mark) != 1 or mark in '"\r\n\0' or mark.isalnum()):
            raise ValueError(f"Expected one punctuation mark, 'tab' or 'space'; got {mark[:20]!r}.")
        return mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            "a".encode(codecs.lookup(given or "utf-8").name)
        except (LookupError, ValueError):
            raise ValueError(f"{given!r} is not a text encoding. Try utf-8, cp1252 or gb18030.") from None
        return given

    @model_validator(mode="after")
    def _no_contradiction(self) -> Self:
        if self.path is not None and self.columns is not None:
            raise OptionError("Give `path` or `columns`, not both.", ("columns",))
        if self.date_format is not None and not re.search("%[YyG]", self.date_format):
            raise OptionError("`date_format` needs a year, as in %d.%m.%Y.", ("date_format",))
        if re.search("%[UW]", self.date_format or "") and not re.search("%[aAuw]", self.date_format or ""):
            raise OptionError(
                "A week in `date_format` needs its day. ISO's 2024-W09 needs no format.", ("date_format",)
            )
        try:
            the_weighing(vars(self))
        except FitError as error:
            raise OptionError(
                str(error), ([role for role in WEIGHINGS if vars(self)[role] is not None][1],)
            ) from None
        return self

    @property
    def weighing(self) -> str:
        return the_weighing(vars(self)) or "weights"

    @property
    def category_columns(self) -> Column | list[Column] | None:
        return [*self.categories] if isinstance(self.categories, dict) else self.categories

    @property
    def skipped_ranges(self) -> list[range]:
        return [_line_range(item) for item in self.skip_lines]

    def keeps(self, line: int) -> bool:
        return any(line in _line_range(item) for item in self.keep_lines)


def _line_range(item: int | str) -> range:
    match = _LINE_RANGE.fullmatch(str(item))
    lines = match and range(int(match[1]), int(match[3] or (2**62 if match[2] else match[1])) + 1)
    if not lines or lines.start < 1:
        raise ValueError(f"Expected a line number from 1, or a range such as 20-25 or 40-; got {item!r}.")
    return lines
