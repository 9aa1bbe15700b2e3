import subprocess
import sys

from tabmixer.workers.ray.local.cleanup import create_temporary_directory

WAIT = "import sys; log = open(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"


def start(title, log, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([title, "-c", WAIT, log, *arguments], executable=sys.executable, **pipes)
    process.stdout.readline()
    return process


def test_it_ends_only_the_ray_processes_of_its_own_folder(tmp_path):
    with create_temporary_directory() as scratch:
        agent = start("ray::Agent", scratch / "log")
        raylet = start("raylet", tmp_path / "log", f"--log_dir={scratch}/session_1/logs")
        another_rays_worker = start("ray::Worker", tmp_path / "log")
        someone_reading_the_log = start("tail", scratch / "log")
    with agent, raylet, another_rays_worker, someone_reading_the_log:
        assert (agent.wait(10), raylet.wait(10)) == (-9, -9)
        assert (another_rays_worker.poll(), someone_reading_the_log.poll()) == (None, None)
    assert not scratch.exists()
