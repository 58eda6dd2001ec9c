"""Reading HTML as a browser would, for what could run or be fetched."""

import re
from html.parser import HTMLParser

RUNS_OR_LOADS = "script style link img svg iframe frame object embed video audio source base meta form input mglyph"
FETCHED = ("src", "srcset", "srcdoc", "style", "background", "poster", "data", "ping", "xlink:href", "formaction")


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, {k: v or "" for k, v in attributes}))
    parser.feed(html)
    parser.close()
    return found


def _is_active(tag, name, value):
    scheme = re.match(r"([a-z][a-z0-9+.-]*):", re.sub(r"[\0- ]", "", value).lower())
    bad_link = name == "href" and (tag != "a" or (scheme and scheme[1] not in ("http", "https", "mailto")))
    return name.startswith("on") or name in FETCHED or bad_link


def dangers(html):
    """In text that a user wrote, there may be none."""
    return [
        (tag, attributes)
        for tag, attributes in tags(html)
        if tag in RUNS_OR_LOADS.split() or any(_is_active(tag, *each) for each in attributes.items())
    ]


def dangers_on_page(html):
    """Besides the page's own forms, drawings and static files."""

    def own(tag, attributes):
        address = attributes.get("src") or attributes.get("href") or ""
        rest = (each for each in attributes.items() if not each[1].startswith("/static/"))
        inert = tag in ("meta", "form", "input", "svg") or attributes.get("type") == "application/json"
        return (inert or address.startswith("/static/")) and not any(_is_active(tag, *each) for each in rest)

    return [each for each in dangers(html) if not own(*each)]
