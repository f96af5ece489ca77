"""Slack, Teams and email, through Apprise. Only receivers on loopback are sent to."""

import logging
import ssl

import pytest
import trustme

from onrecord import BadInput
from onrecord.channels import services
from onrecord.channels.notifying import deliver_due, deliveries_of
from tests.channels.kit import backdate, queued
from tests.server.world import everything_of
from tests.support.receivers import HOOK, MailServer, Receiver

INVOKE = "workflows/0a1b2c/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=abc-1_2"


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T000/B000/XXXX", "Slack"),
        (f"https://prod-1.westeurope.logic.azure.com:443/{INVOKE}", "Teams"),
        (f"https://a1.b2.environment.api.powerplatform.com:443/powerautomate/automations/direct/{INVOKE}", "Teams"),
        (f"https://a1.b2.environment.api.powerplatform.com/powerautomate/automations/direct/cu/7/{INVOKE}", "Teams"),
        ("https://hooks.slack.com.example.com/services/T000/B000/XXXX", "webhook"),
    ],
)
def test_a_pasted_url_is_known_by_its_form(url, service):
    assert service in services.service_at(url)


def test_teams_gets_a_card_that_fetches_nothing(workspace, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with Receiver(tls=tls) as teams:
        workspace.add_channel("ops", url=f"workflows://127.0.0.1:{teams.port}/0a1b2c/{HOOK}")
        about = queued(workspace, "ops")
        deliver_due(workspace.store)
        workspace.add_channel("untrusted", url=teams.url)
        assert "TLS certificate" in workspace.test_channel("untrusted")["error"]
    [post] = teams.posts
    card = post.json["attachments"][0]["content"]
    assert (card["type"], {part["type"] for part in card["body"]}) == ("AdaptiveCard", {"TextBlock"})
    shown = card["body"][-1]["text"].replace("\\", "")  # Markdown's escapes
    assert shown == f"Denials rose from 20% to 30%.\n\n{about} (tenant default)"


def test_an_email_arrives_after_an_outage_and_its_password_is_kept_nowhere(workspace, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with MailServer() as post_office:
        assert workspace.add_channel("risk", url=post_office.url)["secret"] is None
        about, post_office.refusing = queued(workspace, "risk"), True
        deliver_due(workspace.store)
        assert "Check its address and credentials" in deliveries_of(workspace.store, about)[0]["error"]
        assert HOOK not in repr([everything_of(workspace), caplog.text, capfd.readouterr()])
        post_office.refusing = False
        backdate(workspace)
        deliver_due(workspace.store)
    [mail] = post_office.mails
    assert (mail["To"], mail["Subject"]) == ("risk@example.com", "onrecord: alert raised")
    assert "Denials rose from 20% to 30%." in mail.get_body(["plain"]).get_content()
    assert deliveries_of(workspace.store, about)[0]["status"] == "delivered"


def test_a_service_is_neither_redirected_nor_called_before_it_asked(workspace, receiver):
    workspace.add_channel("ops", url=receiver.url.replace("http", "json") + "?redirect=yes")
    with Receiver() as elsewhere:
        receiver.script = lambda post: (307, {"Location": elsewhere.url})
        assert "A redirect is not followed" in workspace.test_channel("ops")["error"]
    receiver.script = lambda post: (429, {"Retry-After": "3000"})
    for text in "ab":
        queued(workspace, "ops", summary=text)
        deliver_due(workspace.store)
    assert (len(receiver.posts), elsewhere.posts) == (2, [])


def test_without_the_extra_the_error_says_how_to_get_it(workspace, receiver, monkeypatch):
    monkeypatch.setattr(services, "find_spec", lambda name: None)
    assert workspace.add_channel("hook", url=receiver.url)["service"] == "webhook"
    with pytest.raises(BadInput, match="needs the extra `notify`"):
        workspace.add_channel("ops", url=receiver.url.replace("http", "json"))
