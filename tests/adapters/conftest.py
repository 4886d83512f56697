import pytest

from wallbreak import Assignment, testing


@pytest.fixture(autouse=True)
def no_uploads(monkeypatch):
    import agents

    agents.set_trace_processors([])
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture(scope="session")
def rig(address, tmp_path_factory):
    with testing.rig(address, tmp_path_factory.mktemp("rig"), time_scale=1) as made:
        # Tests add variables, which can crash a worker that is still starting. One assignment shows that it is up.
        Assignment("Start.", client=made.client, settings=made.settings).close()
        yield made


@pytest.fixture
def terms(rig, uid):
    """With a project of its own, so that no test is greeted with another's lessons."""
    return {"client": rig.client, "settings": rig.settings.but(project=uid("project"))}
