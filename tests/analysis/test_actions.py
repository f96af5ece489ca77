import pytest

from onrecord.analysis.actions import Action, compare_actions
from onrecord.analysis.fresh import Fresh

NOON = Fresh(1772366400.0, 3600, 5, ["0b1e7c52-9d0a-4c6e-8f3b-5a1d2e3f4a5b"])  # 1 March 2026, 12:00 UTC


@pytest.mark.parametrize(
    ("then", "now", "counts"),
    [
        (100, 100.0, False),
        (100, 101, True),
        (1, True, True),
        ("C-1003", "C-1004", True),
        ("deny", "approve", True),
        ("refer to a senior", "refer to a junior", True),
        ("12 Main Street, Springfield, IL 62704", "14 Main Street, Springfield, IL 62704", True),
        ("We are sorry to decline your claim.", "Regrettably, the claim cannot be accepted.", False),
        ("很遗憾，我们无法批准您的理赔申请。", "抱歉，您的理赔申请未能获得批准。", False),
        ("We will pay you $1,200.00 next week.", "You will get $1200 from us within a week.", False),
        ("We will pay you $100 next week.", "We will pay you $9,000 next week.", True),
        ("update claims set amount = 100 where id = 7", "update claims set amount = 9000 where id = 7", True),
        ("delete from claims where owner in (1)", "delete from claims where owner in (2)", True),
        ('{"to": "ann", "amount": 100}', '{"amount": 100, "to": "ann"}', False),
        ('{"note": "a b c d e f", "amount": 100}', '{"note": "a b c d e f", "amount": 900}', True),
        ("2026-03-01T13:00:01.500", "2026-03-01T13:00:03.250", False),
        ("letter-20260301_120001.pdf", "letter-20260301_120003.pdf", False),
        (1772366401.25, 1772366403.5, False),
        (1772000001, 1772000003, True),
        ("letter-20260301_120001_482130.pdf", "letter-20260301_120003_100377.pdf", False),
        ("letter-20260301_120001_100.pdf", "letter-20260301_120003_900.pdf", True),
        (
            "kubectl rollout restart deployment payments in production",
            "kubectl delete deployment payments in production",
            True,
        ),
        ("Escalate to the fraud team", "Close without any further action", True),
        ({"subject": "About your claim for the flood"}, {"subject": "News on the flood that you reported"}, False),
        ({"action": "Escalate it to the fraud team."}, {"action": "Close it without further ado."}, True),
        ({"seconds": 0.482131}, {"seconds": 0.001377}, False),
        ({"latency_ms": 482}, {"latency_ms": 1}, False),
        ({"seconds": 2}, {"seconds": 3.5}, True),
        ({"rate": 0.482131}, {"rate": 0.001377}, True),
        ("17:00", "18:00", True),
        ("7d3f0c1a-2b4e-4d5f-9a6b-1c2d3e4f5a6b", NOON.ids[0], False),
        ("REF-7D3F0C1A", "REF-0B1E7C52", False),
        (NOON.ids[0], "7d3f0c1a-2b4e-4d5f-9a6b-1c2d3e4f5a6b", True),
    ],
)
def test_what_counts_in_an_argument(then, now, counts):
    assert compare_actions([Action("do", {"it": then})], [Action("do", {"it": now})], NOON).material is counts


def test_how_often_counts_and_order_does_not():
    pay, write = Action("pay", {}), Action("write", {})
    assert compare_actions([pay, write], [write, pay], NOON).lines == []
    assert compare_actions([pay, write], [pay, pay], NOON).lines == ["pay once more", "no write, which the source did"]
