"""AWS's Deadline Cloud client and OpenCue's RQD, each against a server that the test starts on 127.0.0.1.

RQD pins a psutil that AWS's client cannot use, so $UNWIRE_RQD_PYTHON names the Python of a separate environment.
"""

import os
import queue
import re
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml
from defusedxml import ElementTree

from tests.farm.factories import create_shot_file, read_frames, render_locally, run_task, submit_job
from tests.farm.fake_deadline_cloud import FARM_ID, JOB_ID, QUEUE_ID, FakeDeadlineCloud
from tests.farm.test_path_mapping import write_rules_file
from tests.shots import assert_cli_succeeds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the clients are configured for Linux")

LAUNCHER = Path(__file__).with_name("loopback_launcher.py")
SHOW_NAME = "My Show é %20 $x+20 #IFRAME#"
TIMEOUT_SECONDS = 240


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def deadline_cloud(client_directory):
    """A fake service, and a `deadline` command that has only these variables: no real credentials, and no proxy."""
    scripts = entry_points(group="console_scripts", name="deadline")
    if not scripts:
        pytest.skip("needs AWS's deadline package")
    home = client_directory.parent
    with FakeDeadlineCloud().serve_in_background() as server:
        variables = {
            "HOME": home,
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ENDPOINT_URL_DEADLINE": server.url,
            "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DEADLINE_CLOUD_TELEMETRY_OPT_OUT": "true",
            "AWS_DEFAULT_REGION": "us-west-2",
            "AWS_ACCESS_KEY_ID": "fake",
            "AWS_SECRET_ACCESS_KEY": "fake",
        }
        command = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        command += [sys.executable, "-P", str(LAUNCHER), scripts["deadline"].value]
        write_script(client_directory / "deadline", f'exec {shlex.join(command)} "$@"')
        (home / ".deadline").mkdir()
        (home / ".deadline/config").write_text(f"[profile-(default) defaults]\nfarm_id = {FARM_ID}\n")
        yield server
    assert server.unknown_requests == []


def test_deadline_cloud_client_uploads_a_complete_job_and_downloads_the_frames(tmp_path, deadline_cloud, capfd):
    show = tmp_path / SHOW_NAME
    file = create_shot_file(show, 2)
    expected = render_locally(file, tmp_path / "local")
    assert_cli_succeeds("submit", file, "--farm=openjd", f"--pool={QUEUE_ID}", "--priority=70")
    summary = capfd.readouterr().out.splitlines()[-1]
    request = deadline_cloud.job
    assert summary.startswith(f"Sent to Deadline Cloud: {JOB_ID}")
    assert (request["priority"], request["maxRetriesPerTask"]) == (70, 2)

    # The worker has the attachments, and nothing else of the show.
    roots = deadline_cloud.download_inputs(tmp_path / "worker")
    show.rename(tmp_path / "unreachable")
    rules = write_rules_file(tmp_path / "rules.json", *(("POSIX", *root) for root in roots))
    values = {"Param.Jobs": request["parameters"]["Jobs"]["path"], "Task.Param.Frames": "1001-1002"}
    values["Session.PathMappingRulesFile"] = str(rules)
    for step in yaml.safe_load(request["template"])["steps"]:
        arguments = step["script"]["actions"]["onRun"]["args"][1:]
        assert run_task(*(re.sub("{{(.*?)}}", lambda match: values[match[1]], text) for text in arguments)) == 0
    deadline_cloud.upload_outputs(roots)
    (tmp_path / "unreachable").rename(show)

    assert not read_frames(show / "out")
    subprocess.run([*summary.rpartition(": ")[2].split(), "--yes"], check=True, timeout=TIMEOUT_SECONDS)
    assert read_frames(show / "out") == expected
    assert_cli_succeeds("publish", file, "--to", tmp_path / "versions")


@pytest.fixture
def launch_frame(tmp_path, client_directory):
    """Start RQD with two fake GPUs. Return a function that runs a command on it as a Cuebot does."""
    if not (python := os.environ.get("UNWIRE_RQD_PYTHON")):
        pytest.skip("needs an environment with opencue-rqd; set UNWIRE_RQD_PYTHON")
    import grpc
    from opencue_proto import report_pb2, report_pb2_grpc, rqd_pb2, rqd_pb2_grpc

    reports = queue.Queue()

    class FakeCuebot(report_pb2_grpc.RqdReportInterfaceServicer):
        def ReportRqdStartup(self, request, context):
            reports.put(request.boot_report)
            return report_pb2.RqdReportRqdStartupResponse()

        def ReportRunningFrameCompletion(self, request, context):
            reports.put(request.frame_complete_report)
            return report_pb2.RqdReportRunningFrameCompletionResponse()

        def ReportStatus(self, request, context):
            return report_pb2.RqdReportStatusResponse()

    cuebot = grpc.server(ThreadPoolExecutor(2))
    report_pb2_grpc.add_RqdReportInterfaceServicer_to_server(FakeCuebot(), cuebot)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        rqd_port = probe.getsockname()[1]
    # gRPC opens its sockets in C, out of the launcher's reach, so both of RQD's addresses are set here.
    overrides = {"OVERRIDE_CUEBOT": "127.0.0.1", "CUEBOT_GRPC_PORT": cuebot.add_insecure_port("127.0.0.1:0")}
    overrides |= {"RQD_NETWORK_INTERFACE": "lo", "RQD_GRPC_PORT": rqd_port, "OVERRIDE_HOSTNAME": "node", "GPU": True}
    (config := tmp_path / "rqd.conf").write_text(
        "[Override]\n" + "".join(f"{name} = {value}\n" for name, value in overrides.items())
    )
    write_script(client_directory / "nvidia-smi", "echo '16130 MiB, 16103 MiB, 2'; echo '16130 MiB, 16103 MiB, 2'")
    environment = {"PATH": f"{client_directory}:/usr/bin:/bin", "RQD_CONFIG_FILE": str(config), "TMPDIR": str(tmp_path)}
    # RQD ignores a config that it cannot parse, and would then listen on every interface.
    check = "from rqd.rqconstants import *; print(CUEBOT_HOSTNAME, CUEBOT_GRPC_PORT, RQD_NETWORK_INTERFACE)"
    addresses = subprocess.check_output([python], input=check, env=environment, text=True)
    assert addresses.split() == ["127.0.0.1", str(overrides["CUEBOT_GRPC_PORT"]), "lo"]
    cuebot.start()
    rqd = subprocess.Popen([python, "-P", LAUNCHER, "rqd.__main__:main", "--nimbyoff"], env=environment)
    channel = grpc.insecure_channel(f"127.0.0.1:{rqd_port}", options=[("grpc.enable_http_proxy", 0)])

    def run_command(command, name, gpu_count=0):
        """Return the exit status and the log."""
        frame = rqd_pb2.RunFrame(frame_id=name, job_name="job", frame_name=name, command=command, log_dir=str(tmp_path))
        frame.num_cores, frame.num_gpus = 100, gpu_count
        frame.environment["CUE_THREADS"] = "1"
        rqd_pb2_grpc.RqdInterfaceStub(channel).LaunchFrame(rqd_pb2.RqdStaticLaunchFrameRequest(run_frame=frame))
        return reports.get(timeout=TIMEOUT_SECONDS).exit_status, (tmp_path / f"job.{name}.rqlog").read_text("utf-8")

    try:
        assert reports.get(timeout=60).host.num_gpus == 2
        yield run_command
    finally:
        rqd.kill()
        rqd.wait()
        channel.close()
        cuebot.stop(None).wait()


def test_rqd_runs_a_render_task_on_the_gpu_that_it_reserved(tmp_path, launch_frame):
    file = create_shot_file(tmp_path / SHOW_NAME, 2)
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file, farm="opencue")
    command = ElementTree.parse(job.parents[1] / f"{job.name}.xml").findtext("job/layers/layer/cmd")
    exit_status, log = launch_frame(command.replace("#IFRAME#", "1001"), "1001-render", gpu_count=1)
    assert exit_status == 0, log
    assert read_frames(file.parent / "out") == expected
    (granted_gpu,) = re.findall(r"CUE_GPU_CORES=(\d)", log)
    assert f"with 1 thread and GPU {granted_gpu}\n" in log
