import pytest

import klgui


@pytest.fixture
def get_load_error():
    """Return the InputError that loading a path raises, after checking that it names the path."""

    def load_invalid_path(path, **options):
        with pytest.raises(klgui.InputError) as caught:
            klgui.load(path, **options)
        assert str(path) in str(caught.value)
        return caught.value

    return load_invalid_path


@pytest.fixture
def assert_truncation_rejected(tmp_path, get_load_error):
    """Check that prefixes of a file raise an InputError that names the format."""

    def check_prefixes(path, format_name):
        content = path.read_bytes()
        for size in (0, 3, *(len(content) * tenths // 10 for tenths in (1, 3, 5, 7, 9)), len(content) - 40):
            truncated_path = tmp_path / f"truncated{path.suffix}"
            truncated_path.write_bytes(content[:size])
            if size > 3 or not path.suffix[1:].isdigit():  # a numbered suffix does not identify the format
                assert format_name in str(get_load_error(truncated_path)), size

    return check_prefixes
