import pytest

from twncc.schedule.site import Site


@pytest.fixture
def only_form(monkeypatch):
    """Leave the scheduler one form to choose from, whatever the areas."""
    return lambda wanted: monkeypatch.setattr(Site, "allows", lambda _, form: form == wanted)
