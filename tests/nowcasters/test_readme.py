"""The card of a model, as huggingface_hub reads it."""

import pytest
from huggingface_hub import ModelCard

from npm.nowcasters.model_folder import read_card
from npm.nowcasters.readme import hub_metadata, model_readme, public_text, save_readme
from npm.nowcasters.registry import SHIPPED

STARTER, SIMULATED = read_card(SHIPPED["npm"]), read_card(SHIPPED["seasonal-demo"])


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_card_has_the_metadata_of_its_model(name):
    metadata = ModelCard.load(SHIPPED[name] / "README.md").data
    assert metadata.to_dict() == hub_metadata(read_card(SHIPPED[name]))
    assert metadata.license == "apache-2.0" and ("simulated-data" in metadata.tags) == ("demo" in name)


@pytest.mark.parametrize(
    ("licence", "identifier", "name"),
    [
        ("CC BY-NC 4.0", "cc-by-nc-4.0", None),
        ("MIT", "mit", None),
        ("Ours: ask\n---\ntags: [x]", "other", "ours-ask-tags-x"),
        ("내부용", "other", "other"),
    ],
)
def test_any_licence_becomes_one_that_the_hub_takes(licence, identifier, name):
    metadata = ModelCard(model_readme(STARTER.model_copy(update={"licence": licence}))).data
    assert (metadata.license, metadata.license_name) == (identifier, name) and "weather" in metadata.tags


def test_simulated_data_is_labelled_where_it_is_only_a_part():
    tuned = STARTER.model_copy(update={"regions": [*STARTER.regions, *SIMULATED.regions]})
    card = ModelCard(model_readme(tuned, "/home/someone/models/first"))
    assert "simulated-data" in card.data.tags and card.text.count("(simulated)") == 1
    assert f"| first ({STARTER.parent[:12]})" in card.text and "someone" not in card.content
    assert "simulated" not in model_readme(STARTER)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Cannot read /home/Some One/data/a.nc: it is cut short", "Cannot read a.nc: it is cut short"),
        (r"made from C:\Users\someone\a.nc and ~/radar/b.nc", "made from a.nc and b.nc"),
        ("https://user:key@example.org/a?authKey=key gave 404", "(an address) gave 404"),
        ("radar/gauge blend, mm/h", "radar/gauge blend, mm/h"),
        ("<b>x | [y](z)\n# w", r"\<b\>x \| \[y\](z) # w"),
    ],
)
def test_text_from_files_stays_text_and_loses_its_folders_and_keys(text, shown):
    assert public_text(text) == shown
    region = STARTER.regions[0].model_copy(update={"images": text, "truth": text})
    assert model_readme(STARTER.model_copy(update={"regions": [region]})).count(f"| {shown} ") == 2


def test_a_card_is_replaced_until_the_user_edits_it(tmp_path, caplog):
    readme = tmp_path / "README.md"
    save_readme(tmp_path, "first\n")
    readme.write_bytes(readme.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    save_readme(tmp_path, "second\n")
    assert readme.read_text().startswith("second") and not caplog.text
    for own in (readme.read_bytes() + b"Mine.", readme.read_bytes().replace(b"second", b"2nd"), b"\xe9", b""):
        readme.write_bytes(own)
        save_readme(tmp_path, "third\n")
        assert readme.read_bytes() == own and (tmp_path / "README-2.md").read_text().startswith("third")
    assert "README-2.md" in caplog.text and len(list(tmp_path.iterdir())) == 2
