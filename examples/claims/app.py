"""Triage of home insurance claims. The insurer, its rules and the claims are invented."""

import csv
from pathlib import Path

import onrecord

HERE = Path(__file__).parent


def read_claims() -> list[dict[str, str]]:
    with (HERE / "claims.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@onrecord.tool(read_only=True)
def earlier_claims(claim_id: str) -> int:
    return next(int(claim["earlier_claims"]) for claim in read_claims() if claim["claim_id"] == claim_id)


@onrecord.tool
def send_letter(claim_id: str, text: str) -> None:
    with Path("letters.txt").open("a", encoding="utf-8") as file:
        file.write(f"{claim_id}: {text}\n")


@onrecord.workflow(subject="claim_id", decision="verdict")
def decide(claim_id: str, description: str) -> dict[str, str]:
    """The model names the cause of the damage, and the rules say what follows from it."""
    lines = onrecord.policy("claim-rules").strip().splitlines()
    rules = dict(line.split(": ") for line in lines)
    cause = onrecord.complete("triage-model", onrecord.prompt("triage").render(description=description))
    ruled = next((verdict for word, verdict in rules.items() if word in cause.lower()), "refer")
    verdict = "refer" if earlier_claims(claim_id) > 2 else ruled
    letter = f"Cause of the damage: {cause}. Our decision: {verdict}."
    send_letter(claim_id, letter)
    return {"verdict": verdict, "answer": letter}


if __name__ == "__main__":
    for claim in read_claims():
        print(claim["claim_id"], decide(claim["claim_id"], claim["description"])["verdict"])
