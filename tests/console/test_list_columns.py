"""The Try it form of a model with a list column."""

from itertools import permutations

from playwright.sync_api import expect


def test_list_input_names_its_items_and_changes_the_prediction(console, sqlite_api):
    selections = permutations(["red", "blue", "green", "grey", "pink"], 3)
    lines = [f"{';'.join(items)},{'warm' if 'red' in items else 'cool'}\n" for items in selections]
    dataset_id = sqlite_api.upload("colours,tone\n" + "".join(lines))["id"]
    model = sqlite_api.train(dataset_id, "tone", spec={"kind": "tree"}, evaluation={"method": "none"})
    page = console.open_route(sqlite_api.url, f"models/{model['id']}")
    console.click("Try it", "link")
    expect(console.get_region("Inputs")).to_contain_text('Items separated by ";", such as blue, green')
    for cell, label in (("pink; red", "warm"), ("pink; blue", "cool")):
        page.get_by_label("colours", exact=True).fill(cell)
        expect(console.get_region("Predicted tone").locator("output")).to_have_text(label)
