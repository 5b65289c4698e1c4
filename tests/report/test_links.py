"""From a weakness, a category or a finding, one click leads to its pictures."""

import random

import lxml.html

import arena
from arena.report.rendering import environment
from tests.report.arenas import text_arena, words


def target(tree, link):
    return tree.get_element_by_id(link.get("href").removeprefix("#"))


def test_a_weakness_and_a_category_lead_to_their_own_outputs(serve, tmp_path):
    rng = random.Random(0)
    levels = {
        (n, model, ""): 5 + rng.gauss(0, 0.4) - 2 * ((model, n % 4) == ("uneven", 2))
        for n in range(32)
        for model in ("uneven", "even", "x", "y")
    }
    client, of_c = (
        serve(db := text_arena(tmp_path, levels)),
        {f"scene {n}" for n in range(2, 32, 4)},
    )
    (link,) = client.get("/model", name="uneven").tree.xpath("//h1/../p/a/@href")
    cards = client.battles_at(link)
    assert {card[0] for card in cards} == of_c and {card[1] for card in cards} == {"uneven"}
    gaps = [levels[int(n[6:]), a, ""] - levels[int(n[6:]), b, ""] for n, a, b in cards]
    assert gaps == sorted(gaps)
    (link,) = client.get("/categories").tree.xpath("//h3[.='c']/..//a/@href")
    assert {card[0] for card in client.battles_at(link)} <= of_c

    arena.write_report(db, tmp_path / "report.html", gallery=1)
    tree = lxml.html.parse(tmp_path / "report.html").getroot()
    (weakness,) = tree.xpath("//summary//a")
    shown = list(map(words, target(tree, weakness).getnext().iter("h4")))
    assert shown[0] == cards[0][0] and set(shown) <= of_c
    (category,) = tree.xpath("//h3[.='c']/..//a")
    shown = set(map(words, target(tree, category).iter("h3")))
    assert len(shown) == 2 and shown <= of_c
    assert all(target(tree, link) is not None for link in tree.xpath("//main//a"))


def test_the_base_model_has_its_section_and_outputs_among_many_checkpoints(tmp_path):
    names = ["base", *(f"step-{100 * n}" for n in range(1, 33))]
    levels = {(n, name, ""): k / 4 + n for n in range(2) for k, name in enumerate(names)}
    arena.write_report(text_arena(tmp_path, levels), tmp_path / "report.html", gallery=1)
    tree = lxml.html.parse(tmp_path / "report.html").getroot()
    sections = {each[0].text.strip(): words(each) for each in tree.find_class("model")}
    assert set(sections) == set(names) and "Surest losses" in sections["base"]
    assert "base" in tree.xpath("//section[@data-gallery]//figcaption/b/text()")


def test_a_note_shows_its_commands_as_code_and_its_markup_as_text():
    note = environment().from_string("{{ text | note }}").render(text="Run `arena <b>` on <i>.")
    assert note == "Run <code>arena &lt;b&gt;</code> on &lt;i&gt;."
