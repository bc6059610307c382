from docs.columns import PAGE, page


def test_the_page_of_columns_is_up_to_date():
    assert PAGE.read_text("utf-8") == page(), "run: python -m docs.columns"
