"""Checks as JUnit XML, in the subset that CI tools share."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from onrecord.domain.values import printable
from onrecord.domain.views import View
from onrecord.present.checks import Check


def junit(name: str, view: View, checks: list[Check]) -> bytes:
    totals = {"tests": str(len(checks)), "failures": str(sum(not check.passed for check in checks)), "errors": "0"}
    root = Element("testsuites", totals, name="onrecord")
    suite = SubElement(root, "testsuite", totals, name=_legal(name), skipped="0", timestamp=view["created_at"][:19])
    SubElement(SubElement(suite, "properties"), "property", name="record", value=view["id"])
    for check in checks:
        case = SubElement(suite, "testcase", classname=f"onrecord.{_legal(name)}", name=check.name, time="0")
        said = _legal(f"{check.result}: {check.reason}")
        if check.passed:
            SubElement(case, "system-out").text = said
        else:
            SubElement(case, "failure", type=check.result, message=said).text = said
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    """Spells out what XML 1.0 cannot hold even as a reference, such as control characters and half surrogates."""
    return re.sub("[\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], printable(text))
