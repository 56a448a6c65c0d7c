"""One reader for each file format, and the table that selects it.

A reader is a function `read_<format>(path, options)` that yields `RawBlock`s and raises the errors of
`radarshot.exceptions`. The caller adds the path to each message. A reader may keep its file open while it
yields, so that `values` can stay on disk. To add a format, write a reader and add a row to `FORMATS`; a
format that is stored in HDF5 gets a row in `hdf5.py`.
"""

from typing import NamedTuple


class Format(NamedTuple):
    """A row of the dispatch table.

    Args:
        name_pattern: A regular expression for the end of the file's name, in any letter case. All that
            follows its last `\\.` must match the suffix.
        reader: "module.function" in this package. The module is imported on first use.
        signature: A regular expression that must occur in the first `SIGNATURE_BYTES` of the file, if any.
    """

    name_pattern: str
    reader: str
    signature: bytes = b""


SIGNATURE_BYTES = 2**16

# The first row that matches a file selects its reader.
FORMATS = (
    Format(r"\Aradar\.npy", "infineon.read_infineon"),
    # The demo's magic word occurs in neither text nor, in practice, raw samples.
    Format(r"\.(dat|bin)", "ti_demo.read_ti_demo", rb"\x02\x01\x04\x03\x06\x05\x08\x07.{3}[\0-\x09]"),
    Format(r"\.bin", "ti_dca1000.read_dca1000"),
    Format(r"xethru_baseband_iq_.*\.dat", "xethru.read_baseband"),
    Format(r"xethru_datafloat_.*\.dat", "xethru.read_floats"),
    # A renamed file shows a 16-bit count and, as floats, a bin length in cm and two frequencies in GHz.
    Format(r"\.dat", "xethru.read_baseband", rb"\A.{6}\0\0.{3}[\x3b-\x3d](.{3}[\x4f\x50]){2}"),
    Format(r"\.dat", "xethru.read_floats", rb"\A\0{4}.{4}(?!\0\0)..\0\0"),
    Format(r"\.dzt", "radargrams.read_gssi"),
    Format(r"\.dt1", "radargrams.read_sensors_and_software"),
    Format(r"\.rd[37]", "radargrams.read_mala"),
    Format(r"\.np[yz]", "npy.read_numpy"),
    Format(r"\.mat", "matlab.read_matlab"),
    Format(r"\.(h5|hdf5)", "hdf5.read_hdf5"),
    # gprMax writes HDF5 to .out files, and FEKO a text log. An empty file is reported as such.
    Format(r"\.out", "hdf5.read_hdf5", rb"\A(\x89HDF|.{0,3}\Z)"),
    Format(r"\.(csv|tsv|txt|dat)", "text.read_delimited_text"),
    Format(r"\.xls[xm]", "excel.read_excel"),
    Format(r"\.ffe", "feko.read_feko"),
    Format(r"\.json", "hfss.read_hfss_json"),
    Format(r"\.(s\d+p|ts)", "touchstone.read_touchstone"),
    Format(r"\.(pkl|pickle|joblib|pt|pth)", "pickles.reject_pickle"),
)
