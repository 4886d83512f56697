from wallbreak import Assignment, Unavailable
from wallbreak.edge.client import AsyncAssignment
from wallbreak.integrations.frameworks.supervisor import Supervisor
from wallbreak.protocol.steps import Call


def test_a_check_that_raises_lets_the_call_run_unless_the_work_is_halted(terms, monkeypatch, caplog):
    async def broken(*args, **kwargs):
        raise Unavailable("password=hunter2hunter2 was refused")

    with Assignment("Deploy.", **terms) as job:
        supervisor = Supervisor("test", job, None, {})
        run, call = supervisor.run(None, "Deploy."), Call(tool="deploy")
        monkeypatch.setattr(AsyncAssignment, "check", broken)
        assert supervisor.check(run, call).wait()

        job.announce("catastrophic", "the region is down")
        assert job.wait() == "ejected"
        assert not supervisor.check(run, call).wait()
        supervisor.close()
    assert "hunter2" not in caplog.text
