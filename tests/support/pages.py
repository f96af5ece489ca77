"""Studio's pages over plain HTTP."""

import csv
import html
import io
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.kit import wait_until


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def settled(client, response):
    """The page that a form led to, once its work has ended."""
    assert response.status_code == 303, words(response)
    return wait_until(lambda: "data-live" not in (page := client.get(response.headers["Location"])).text and page)


def answer(client, address, **typed):
    """Opens a form, and sends what was typed with its hidden fields."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(address).text)
    return client.post(address, data=dict(hidden) | typed)


def headline(response):
    return html.unescape(re.search("<h2>(.*?)</h2>", response.text)[1])


def sheet(response):
    assert response.status_code == 200, words(response)
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))


def scraped(client):
    """The series of /metrics that are about a workflow, by their name and their labels in sorted order."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (one for family in families for one in family.samples if "workflow" in one.labels)
    return {(one.name.removeprefix("onrecord_"), *sorted(one.labels.values())): one.value for one in samples}
