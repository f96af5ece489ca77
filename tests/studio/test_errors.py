"""What a person is told when something goes wrong."""


def test_a_crash_is_a_page_for_a_person_and_json_for_a_program(studio, monkeypatch):
    def crash(*_, **__):
        raise RuntimeError("a detail for the log alone")

    monkeypatch.setattr("onrecord.workspace.local.LocalWorkspace.page", crash)
    client = studio.client()
    page = client.get("/studies")
    assert page.status_code == 500 and "Something went wrong on the server" in page.text
    assert f"<code>{page.headers['X-Request-Id']}</code>" in page.text and "log alone" not in page.text
    assert page.headers["Cache-Control"] == "no-store" and "default-src" in page.headers["Content-Security-Policy"]
    assert client.get("/api/v1/experiments").json()["status"] == 500


def test_too_much_is_a_page_that_says_what_to_do(studio, monkeypatch):
    monkeypatch.setattr("onrecord.server.gate.MAX_BODY_BYTES", 1 << 20)
    file = {"file": ("cases.csv", b"x" * (1 << 20))}
    page = studio.client().post("/experiments/new", files=file)
    assert page.status_code == 413 and "An engineer can add a larger file" in page.text
    assert "Your sign-in has ended" in studio.client(None).post("/experiments/new", files=file).text
    assert studio.client().post("/api/v1/uploads", files=file).json()["status"] == 413
    assert "No page has this address" in studio.client().get("/nothing").text


def test_a_page_words_the_way_out_for_itself_and_leaves_a_users_text_alone(studio):
    client = studio.client()
    missing = client.get("/experiments/exp_12345678").text
    assert "The lists in the menu show what there is." in missing and "onrecord list" not in missing
    found = client.get("/executions", params={"uses": "Give one with --reason."}).text
    assert "There is no asset &#39;Give one with --reason.&#39;. The list of assets shows what there is." in found
