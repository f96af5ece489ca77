import pytest

from onrecord.evaluators.stems import stem


@pytest.mark.parametrize(
    "words",
    [
        "employee employer employment",
        "insurer insured",
        "interviewer interviewee",
        "franchisor franchisee",
        "international internal internet",
        "hypertension hyperthyroid",
        "milligram milliliter",
        "arbeitgeber arbeitnehmer",
        "asegurado aseguradora",
        "работник работодатель",
    ],
)
def test_different_words_stay_apart(words):
    assert len(set(map(stem, words.split()))) == len(words.split())


@pytest.mark.parametrize(
    "words",
    [
        "employee employees",
        "employer employers",
        "cover covers covered covering",
        "deliver delivers delivered delivering delivery deliveries",
        "cancel cancelled cancellation",
        "policy policies",
        "pay pays paid",
        "café cafes",
        "versicherung versicherungen",
        "asegurado asegurada asegurados",
        "наводнение наводнения наводнений",
    ],
)
def test_the_forms_of_a_word_meet(words):
    assert len(set(map(stem, words.split()))) == 1
