"""Reading pictures back, as a person or a browser would."""

import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def line(drawing, heading):
    """The one line of the text form whose box has this heading."""
    (found,) = lines(drawing, heading)
    return found


def lines(drawing, heading):
    return [row for row in str(drawing).splitlines() if re.match(rf"#\d+ +{re.escape(heading)}(  |$)", row)]


def headings(drawing):
    return re.findall(r"^#\d+ +(.+?)(?:  |$)", str(drawing), re.MULTILINE)


def edges(drawing):
    return re.findall(r"n\d+ -> n\d+.*", drawing.source)


def svg(drawing):
    return ElementTree.fromstring(drawing._repr_svg_())


def texts(root):
    return [element.text.replace("\xa0", " ") for element in root.iter(f"{SVG}text")]


def tooltips(root):
    return [link.get("{http://www.w3.org/1999/xlink}title") for link in root.iter(f"{SVG}a")]
