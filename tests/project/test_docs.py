"""The generated page. The other pages' examples run as doctests."""

from docs.make_api import PAGE, page


def test_the_api_reference_is_up_to_date():
    assert PAGE.read_text("utf-8") == page(), "run python docs/make_api.py"
