"""Whether text looks like it holds contact details or a secret. A hint for review, not a guarantee."""

import re

# Each starts at a rare character and has bounded repeats, so that a search takes linear time.
PATTERNS = {
    "an email address": re.compile(r"@(?<=\w@)[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[A-Za-z]{2,24}\b"),
    "a phone number": re.compile(
        r"(?=[+(\d])(?<![\w.+/-])(?<!\d )"
        r"(?:\+\d(?:[ .()-]{0,2}\d){8,14}|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}|0\d{2,4}[ /-]\d{3,4}[ -]?\d{3,4})"
        r"(?![\w-]|\.\d)"
    ),
    "a secret key": re.compile(
        r"(?:sk-|sk_live_|hf_|gh[opsu]_|github_pat_|glpat-|xox[abps]-|AIza)(?=[\w-]{0,60}[A-Z\d])[\w-]{20}"
        r"|AKIA[0-9A-Z]{16}|PRIVATE KEY-----|eyJ[\w-]{10,200}\.eyJ"
    ),
}


def finding(text: str) -> str:
    return next((what for what, pattern in PATTERNS.items() if pattern.search(text)), "")
