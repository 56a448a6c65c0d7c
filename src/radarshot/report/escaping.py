"""Escapes user text, such as labels, for terminals, matplotlib, spreadsheets and LaTeX."""

import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LATEX_MATH_SYMBOLS = (
    "α:alpha β:beta γ:gamma δ:delta ε:varepsilon ζ:zeta η:eta θ:theta ι:iota κ:kappa λ:lambda μ:mu ν:nu "
    "ξ:xi π:pi ρ:rho σ:sigma τ:tau υ:upsilon φ:varphi χ:chi ψ:psi ω:omega Γ:Gamma Δ:Delta Θ:Theta "
    "Λ:Lambda Ξ:Xi Π:Pi Σ:Sigma Φ:Phi Ψ:Psi Ω:Omega ±:pm ×:times ≤:leq ≥:geq ≈:approx ∞:infty"
)
_LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r'\texttt{"}', "−": "$-$", "°": r"$^\circ$"}
    | {symbol: f"$\\{name}$" for symbol, name in re.findall(r"(.):(\w+)", _LATEX_MATH_SYMBOLS)}
    | {symbol: f"$_{digit}$" for digit, symbol in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)


def escape_terminal(text: object) -> str:
    """Replace control characters by escape sequences. Pass the result to rich as `Text`, not as markup."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def escape_matplotlib(text: object) -> str:
    """Escape control characters, and the dollar signs that matplotlib would parse as mathtext."""
    return escape_terminal(text).replace("$", r"\$")


def format_plot_title(text: object) -> str:
    """Escape and wrap a title, so that a long method spec does not overlap the next subplot."""
    lines = re.findall(r".{1,26}$|.{1,26}[ ,:]|.{26}", escape_terminal(text))
    return "\n".join(escape_matplotlib(line.strip()) for line in lines)


def escape_spreadsheet(text: object) -> str:
    """Prefix an apostrophe to a CSV cell that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(text, str) and text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if is_formula else str(text)


def escape_latex(text: object) -> str:
    # LaTeX would typeset a minus sign as a hyphen, and two hyphens as a dash.
    """Escape special characters, and convert Greek letters and common symbols to math mode."""
    signed = re.sub(r"(?<!\S)-(?=\d)", "−", escape_terminal(text))
    return re.sub("-(?=-)", "-{}", signed.translate(_LATEX_ESCAPES))


def format_latex_row(*cells: str) -> str:
    # The braces keep a name that starts with [ or * from parsing as an argument of the previous `\\`.
    """Join escaped cells into one row of a `tabular`."""
    return "{}" + " & ".join(cells) + r" \\"


def format_condition(key: str, value: float | str | None) -> str:
    """Format a value of "ways", "shots" or "snr", as in "5-way", "1-shot" or "10 dB"."""
    if key == "snr":
        return "no noise" if value is None else f"{value:g} dB"
    return "all shots" if value == "all" else f"{value}-{key.removesuffix('s')}"
