"""The outlines of a sample, of labels, and of a dataset that was collected."""

from onrecord.analysis.wording import counted, scale_of
from onrecord.domain.ids import short_id
from onrecord.present.outline import Command, Facts, Note, Outline, Section, View, made, message, one_line, pin


def progress(sample: View) -> str:
    erased = f" {sample['erased']:,} were erased before anyone did." if sample["erased"] else ""
    return f"People have labelled {sample['labelled']:,} of its {counted(sample['answers'], 'answer')}.{erased}"


def _publish(sample: View) -> Command | None:
    return ["leaderboard", short_id(sample["experiment_id"]), "--publish"] if sample["labelled"] else None


def sample(view: View) -> Outline:
    name, file, metric = short_id(view["id"]), view.get("file"), view["metric"]
    experiment = short_id(view["experiment_id"])
    is_open = view["labelled"] + view["erased"] < view["answers"]
    where = f"in the column `label` of {file}" if file else "in a file, or on the sample's page in Studio"
    blocks = [
        f"{counted(len(view['cases']), 'case')} of {experiment}, drawn at random. {progress(view)}",
        f"Give each answer a label {where}: {scale_of(metric)}." if is_open else None,
        Note("Work from the top and skip none. The order is random, so you may stop early.") if is_open else None,
        view["replaced_by"] and Note(f"{short_id(view['replaced_by'])} has taken its place."),
    ]
    to_do: Command = ["label", file] if file else ["report", name, "-o", "labels.csv"]
    commands = [to_do if is_open else None, _publish(view)]
    return Outline(f"Sample for {metric['name']}", [Section("", blocks)], commands, "Sample", view)


def said(label: View) -> str:
    """Words what a label says, in one line."""
    value = label["metric"] and f"{label['metric']} {label['value']:g}"
    expected = None if label["expected"] is None else f"should be: {one_line(label['expected'], 200)}"
    return ", ".join(filter(None, [value, expected, label["erased"] and "a corrected answer, erased"]))


def label(view: View) -> Outline:
    execution = short_id(view["execution_id"])
    facts = [(view["metric"], view["value"]), ("Expected", "(erased)" if view["erased"] else view["expected"])]
    facts += [("Given", made(view)), ("Sample", view["sample_id"] and short_id(view["sample_id"]))]
    is_outside = view["experiment_id"] and view["metric"] and not view["sample_id"]
    note = Note("No sample asked for this label, so it corrects no leaderboard.") if is_outside else None
    return Outline("Label", [Section("", [Facts(facts), note])], [["show", execution]], "", view, [f"of {execution}"])


def labelled(view: View) -> Outline:
    counts = {
        "changed": "of them in the place of an earlier one",
        "unchanged": "stored already",
        "blank": "left blank",
        "erased": "left out, since the answer is erased",
    }
    others = "".join(f", {view[key]:,} {words}" for key, words in counts.items() if view[key])
    outside = view["outside_samples"]
    return message(
        f"Stored {counted(view['new'] + view['changed'], 'label')}{others}.",
        *(f"{short_id(one['id'])} ({one['metric']['name']}): {progress(one)}" for one in view["samples"]),
        Note(f"No sample asked for {outside:,} of them, so those correct no leaderboard.") if outside else None,
        next=[_publish(one) for one in {one["experiment_id"]: one for one in view["samples"]}.values()],
    )


def collected(view: View) -> Outline:
    return message(
        f"{pin(view)} has {counted(view['spec']['count'], 'case')}. An experiment takes it as `dataset: {pin(view)}`.",
        Facts([("Columns", ", ".join(view["spec"]["columns"][:40]))]),
        next=[["show", short_id(view["id"])]],
    )
