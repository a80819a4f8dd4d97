"""The documentation's examples run, and what it points to exists. `docs/internals/testing.md` has the conventions."""

import re
from pathlib import Path

import pytest
from docs.examples import run_examples
from docs.pages import PAGES, ROOT, anchors, blocks, links, prose
from docs.samples import write_samples

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())

LANGUAGES = {"sh", "console", "python", "rust", "rust,no_run", "rust,ignore", "text", "json", "toml"}
NOTES = {"file", "not run", "quoted from"}
SOURCE_PATH = (
    r"(?<![\w/.-])(?:src|kernels|python|differential|fuzz|golden|tests|benches|examples|scripts|\.ci)/[\w/.-]*"
)
MADE_BY_FUZZING = ("fuzz/corpus", "fuzz/artifacts")


def read(page: Path) -> str:
    return page.read_text(encoding="utf-8")


@each_page
def test_the_examples_run(page: Path, tmp_path: Path) -> None:
    write_samples(tmp_path)
    run_examples(blocks(read(page)), tmp_path)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\ngraphwright inspect model.onnx --no-such-flag\n```", "exits with 2"),
        ("```sh\ngraphwright inspect model.onnx  # exits with 1\n```", "exits with 0"),
        ("```console\n$ graphwright inspect model.onnx\n...\nNodes: 1000\n...\n```", "prints"),
        ("<!-- not run: needs a GPU -->\n```sh\ngraphwright run model.onnx --provider abacus\n```", "not understood"),
        ("```python\nimport graphwright\ngraphwright.no_such_name\n```", "AttributeError"),
        ("<!-- quoted from: src/lib.rs -->\n```rust,ignore\nfn no_such_function() {}\n```", "no longer holds"),
    ],
)
def test_a_wrong_example_fails(page: str, complaint: str, tmp_path: Path) -> None:
    write_samples(tmp_path)
    with pytest.raises(AssertionError, match=complaint):
        run_examples(blocks(page), tmp_path)


@each_page
def test_no_block_escapes_its_test(page: Path) -> None:
    assert "```" not in prose(read(page))
    for block in blocks(read(page)):
        assert block.language in LANGUAGES and block.notes.keys() <= NOTES, block
        if block.language == "rust,ignore":
            assert "quoted from" in block.notes, block
        elif block.language.startswith("rust"):
            assert f'include_str!("../{page.relative_to(ROOT).as_posix()}")' in read(ROOT / "src/lib.rs")


@each_page
def test_links_lead_somewhere(page: Path) -> None:
    def exists(path: Path, fragment: str) -> bool:
        return path.exists() and (not fragment or fragment in anchors(read(path)))

    assert [link for link in links(page) if not exists(*link)] == []


@each_page
def test_named_source_paths_exist(page: Path) -> None:
    text = read(page)
    code = re.findall(r"`([^`\n]+)`", prose(text)) + [block.code for block in blocks(text) if block.language == "sh"]
    paths = [path for path in re.findall(SOURCE_PATH, "\n".join(code)) if not path.startswith(MADE_BY_FUZZING)]
    has_placeholder = re.compile(r"\b(PASS|NAME)\b").search
    assert [path for path in paths if not has_placeholder(path) and not (ROOT / path).exists()] == []


def test_the_index_lists_every_page() -> None:
    index = ROOT / "docs/README.md"
    listed = {path for path, _ in links(index)}
    assert [page for page in ROOT.glob("docs/*/**/*.md") if page not in listed] == []
