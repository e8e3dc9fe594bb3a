import os
import threading

from redfarm_runner.supervisor import Runner
from redfarm_worker.health import Health
from redfarm_worker.leases import Leases
from redfarm_worker.shutdown import Shutdown
from tests.support.farm import PATIENCE, wait_for
from tests.support.tools import ROOT


def test_an_idle_device_is_checked_until_its_worker_drains(device_ids, tmp_path, monkeypatch):
    device, shutdown = device_ids["pocl3"], Shutdown()
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "worker" / "sabotage"))
    monkeypatch.setenv("BROKEN_DEVICES", str(tmp_path))
    with Runner(device) as runner:
        recent, idle = (Health(runner, Leases(shutdown), shutdown, s) for s in (3600, 0.5))
        assert idle.check(threading.Event())
        (tmp_path / str(os.getpid())).touch()
        recent.attend()
        assert runner.pid

        def keep_attending():
            while not shutdown.draining:
                idle.attend()
                shutdown.pause(0.1)

        thread = threading.Thread(target=keep_attending)
        thread.start()
        try:
            assert "fallen off the bus" in wait_for(lambda: idle.problem)
        finally:
            shutdown.begin(0)
            thread.join(PATIENCE)
        assert not thread.is_alive()
