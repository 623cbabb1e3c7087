"""Trackers and uploads are off. Libraries that the tests lack have stand-ins of the same shape."""

import os
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loaderlint.runtime.trackers import without_trackers
from support import write


@pytest.fixture
def run(workdir):
    """Runs a program as a discarded run would, and returns the lines that it prints."""

    def invoke(program, libraries=None, *, imported="", **variables):
        write(workdir, libraries or {})
        start = f"""
            from loaderlint.runtime.probe import trackers
            trackers.install({str(workdir / "run")!r})
        """
        environment = {"PATH": os.environ["PATH"], "HOME": str(workdir), **variables}
        result = subprocess.run(
            [sys.executable, "-c", "".join(map(textwrap.dedent, (imported, start, program)))],
            env=without_trackers(environment, workdir / "scratch"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return invoke


def test_the_environment_names_no_earlier_run_and_keeps_the_rest(tmp_path):
    inherited = {"MLFLOW_RUN_ID": "a", "MLFLOW_EXPERIMENT_ID": "7", "TRACKIO_SPACE_ID": "me/s"}
    own = {"HF_TOKEN": "token", "WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "databricks"}

    environment = without_trackers(inherited | own, tmp_path)

    assert environment.keys().isdisjoint([*inherited, "HF_HUB_OFFLINE"])
    assert [environment[name] for name in own] == ["token", "disabled", f"file://{tmp_path}/mlflow"]
    assert environment["COMET_AUTO_LOG_DISABLE"] == "1"
    assert environment["DVC_STUDIO_OFFLINE"] == "true"


@pytest.fixture
def hub():
    """A hub that has one file, and notes each request that would change something."""
    writes = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = {"/me/old/resolve/main/w.txt": b"weights", "/api/whoami-v2": b'{"name": "me"}'}
            body = known.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"abc"')
            self.send_header("X-Repo-Commit", "1" * 40)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_POST(self):
            writes.append(self.path)
            self.send_error(403)

        do_HEAD, do_PUT, do_DELETE, do_PATCH = do_GET, do_POST, do_POST, do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield writes, {"HF_ENDPOINT": endpoint, "HF_TOKEN": "x", "HF_HUB_DISABLE_TELEMETRY": "1"}
        server.shutdown()


def test_the_hub_is_read_and_never_written(run, hub):
    writes, variables = hub
    program = """
        import datasets, huggingface_hub as hub

        class Model(hub.ModelHubMixin):
            def _save_pretrained(self, folder):
                (folder / "weights").write_text("new")

        hub.login()
        print(open(hub.hf_hub_download("me/old", "w.txt")).read())
        print(hub.create_repo("new").repo_id, hub.ModelCard.load("me/new").data.tags)
        sent = hub.upload_file(path_or_fileobj=b"", path_in_repo="a", repo_id="a/b", create_pr=True)
        later = hub.HfApi().upload_folder(folder_path="out", repo_id="me/old", run_as_future=True)
        rows = datasets.Dataset.from_dict({"a": [1]})
        commits = [
            later.result(),
            Model().push_to_hub("me/old"),
            hub.delete_file("w.txt", "me/old"),
            hub.metadata_update("me/new", {"license": "mit"}),
            rows.push_to_hub("me/old"),
            rows.to_iterable_dataset().push_to_hub("me/old"),
            datasets.DatasetDict(train=rows).push_to_hub("me/old"),
        ]
        print(sent.pr_revision, *sorted({commit.repo_url.repo_id for commit in commits}))
        hub.CommitScheduler(repo_id="me/old", folder_path="out").trigger().result()
        hub.create_tag("me/old", tag="v1"), hub.move_repo("me/old", "me/other")
        try:
            hub.ModelCard.load("me/missing")
        except OSError:
            print("missing")
    """

    printed = run(program, {"out/model.txt": "new"}, **variables)

    assert printed == ["weights", "me/new None", "refs/pr/1 me/new me/old", "missing"]
    assert writes == []


def test_a_library_that_is_already_imported_is_turned_off_too(run, hub):
    writes, variables = hub
    imported = """
        import contextlib
        from huggingface_hub import delete_repo
        with contextlib.suppress(OSError):
            delete_repo("me/before")
    """

    run("delete_repo('me/after')", imported=imported, **variables)

    assert writes == ["/api/repos/delete"]


WANDB = {
    "wandb/__init__.py": """
        from .sdk import init, login, sweep, agent

        class Artifact:
            def delete(self, delete_aliases=False): raise ConnectionError

        class Api:
            def __init__(self, overrides=None): self.overrides = overrides
            def artifact(self, name, type=None): return f"{self.overrides['project']}/{name}"
    """,
    "wandb/sdk.py": """
        class Config(dict):
            def update(self, values, allow_val_change=None): super().update(values)

        class Run:
            def use_artifact(self, artifact_or_name, type=None, aliases=None): return None

        def init(entity=None, project=None, config=None, mode=None, settings=None):
            run = Run()
            run.mode, run.config = mode, Config(config or {})
            return run

        def login(key=None, relogin=None, host=None): input()
        def sweep(sweep, entity=None, project=None): raise ConnectionError
        def agent(sweep_id, function=None, entity=None, count=None): raise ConnectionError
    """,
}


def test_wandb_is_disabled_whatever_the_program_asks(run):
    program = """
        import os, wandb, wandb.sdk
        print(wandb.login("key"), os.environ["WANDB_API_KEY"])
        print(wandb.init(mode="online").mode, wandb.sdk.init(None, "p", None, "online").mode)
        print(wandb.init(project="p").use_artifact("data:latest"))
        parameters = {"lr": {"min": 0.1}, "net": {"parameters": {"n": {"values": [2, 3]}}}}
        train = lambda: print(wandb.init(config={"lr": 5, "seed": 1}).config)
        wandb.agent(wandb.sweep({"parameters": parameters}), train, count=9)
        train()
        wandb.Artifact().delete()
    """
    assert run(program, WANDB) == [
        "True key",
        "disabled disabled",
        "p/data:latest",
        "{'lr': 0.1, 'seed': 1, 'net': {'n': 2}}",
        "{'lr': 5, 'seed': 1}",
    ]


@pytest.mark.parametrize(
    ("module", "source", "program", "expected"),
    [
        (
            "comet_ml",
            "def start(api_key=None, mode=None, online=None): print(online)\n"
            "def login(): input()\n"
            "class Experiment:\n def log_artifact(self, artifact): raise RuntimeError",
            "login(); start(online=True); print(Experiment().log_artifact('model'))",
            ["False", "model"],
        ),
        (
            "swanlab",
            "def init(*, mode=None, **kwargs): print(mode)\ndef login(api_key=None): input()",
            "login(); init(mode='cloud')",
            ["disabled"],
        ),
        (
            "neptune",
            "class Run:\n def __init__(self, with_id=None, *, mode=None): print(with_id, mode)",
            "Run('A-1', mode='async'); Run('A-1', mode='read-only')",
            ["None debug", "A-1 read-only"],
        ),
        (
            "neptune_scale",
            "class Run:\n def __init__(self, *, run_id=None, mode=None): print(mode)",
            "Run(mode='async')",
            ["disabled"],
        ),
        (
            "clearml",
            "class Task:\n @classmethod\n def set_offline(cls, offline_mode=False): print('on')\n"
            "class StorageManager:\n @classmethod\n"
            " def upload_file(cls, local_file, remote_url): 1/0",
            "Task.set_offline(False); print(StorageManager.upload_file('a', 's3://b/a'))",
            ["s3://b/a"],
        ),
        (
            "trackio",
            "def init(project, space_id=None, server_url=None, resume='never'):\n"
            " print(space_id, server_url, resume)\ndef sync(project, space_id=None): 1/0",
            "init('p', 'me/s', resume='must'); init('p', server_url='u'); print(sync('p', 'me/s'))",
            ["None None allow", "None None never", "me/s"],
        ),
        (
            "dvclive.live",
            "def get_dvc_repo(): return 'repository'\nclass Live:\n"
            " def __init__(self, dir='.', save_dvc_exp=True): print(save_dvc_exp, get_dvc_repo())",
            "Live()",
            ["False None"],
        ),
        (
            "aim.sdk.repo",
            "import os\nclass Repo:\n"
            " def __init__(self, path, *, init=False): print(os.path.relpath(path), init)\n"
            " @classmethod\n def from_path(cls, path, read_only=None, init=False): cls(path)",
            "Repo('aim://server'); Repo.from_path('.')",
            ["run/aim True"] * 2,
        ),
        (
            "tensorboardX.writer",
            "import os\nclass FileWriter:\n def __init__(self, logdir, max_queue=10):\n"
            "  print(os.path.relpath(logdir), max_queue)",
            "FileWriter('s3://logs', 3); FileWriter(logdir='logs')",
            ["run/tensorboard 3", "run/tensorboard 10"],
        ),
    ],
    ids=lambda value: value if str(value).replace(".", "").isidentifier() else "",
)
def test_arguments_cannot_turn_a_tracker_on(run, module, source, program, expected):
    parts = module.split(".")
    files = {"/".join([*parts[:n], "__init__.py"]): "" for n in range(1, len(parts))}
    files["/".join(parts) + ".py"] = source

    assert run(f"from {module} import *\n{program}", files) == expected


MLFLOW = {
    "mlflow/tracking/_tracking_service/utils.py": """
        import os
        def get_tracking_uri(): return os.environ["MLFLOW_TRACKING_URI"]
    """,
    "mlflow/tracking/_tracking_service/registry.py": """
        from . import utils
        class TrackingStoreRegistry:
            def get_store(self, store_uri=None, artifact_uri=None):
                return (store_uri or utils.get_tracking_uri()).split("/")[-2:]
    """,
    "mlflow/artifacts.py": """
        from .tracking._tracking_service.registry import TrackingStoreRegistry
        def download_artifacts(run_id=None, tracking_uri=None):
            store = TrackingStoreRegistry().get_store(tracking_uri)
            if (run_id == "new") != (store[0] == "run"):
                raise LookupError
            return store
    """,
    "mlflow/store/tracking/file_store.py": """
        from pathlib import Path
        from types import SimpleNamespace

        class FileStore:
            def _get_experiment_path(self, id): return Path(id).exists() and id
            def _create_experiment_with_id(self, name, id, artifact_uri, tags): Path(id).mkdir()
            def get_experiment(self, id): return Path(id).resolve(strict=True).name
            def create_experiment(self, name, artifact_location=None): return artifact_location
            def _find_run_root(self, run_uuid):
                return ("0", run_uuid) if Path(run_uuid).exists() else (None, None)
            def create_run(self, experiment_id, user_id, start_time, tags, run_name):
                Path("random").mkdir()
                Path("random/meta.yaml").write_text("run_id: random")
                return SimpleNamespace(info=SimpleNamespace(run_id="random"))
    """,
}


def test_mlflow_logs_to_a_temporary_store_and_downloads_from_the_real_one(run):
    program = """
        from mlflow.artifacts import TrackingStoreRegistry, download_artifacts
        from mlflow.store.tracking.file_store import FileStore
        print(*download_artifacts("old"), *download_artifacts("old", "named/in code"))
        print(*download_artifacts("new"), *TrackingStoreRegistry().get_store("named/in code"))
        store = FileStore()
        print(store.get_experiment("7"), store.create_experiment("a", "s3://artifacts"))
        print(open(store._find_run_root("resumed")[1] + "/meta.yaml").read())
    """
    assert run(program, MLFLOW, MLFLOW_TRACKING_URI="the user's/server") == [
        "the user's server named in code",
        "run mlflow run mlflow",
        "7 None",
        "run_id: resumed",
    ]


BOTOCORE = {
    "botocore/client.py": """
        from types import SimpleNamespace as Model

        METHODS = {"GetObject": "GET", "HeadObject": "HEAD", "DeleteObject": "DELETE"}

        class BaseClient:
            def __init__(self, service):
                describe = lambda name: Model(http={"method": METHODS.get(name, "POST")})
                model = Model(service_name=service, operation_model=describe)
                self.meta = Model(service_model=model)
            def _make_api_call(self, operation_name, api_params): print(operation_name)
    """,
    "botocore/waiter.py": "class Waiter:\n def wait(self, **kwargs): print('wait', kwargs['Key'])",
    "aiobotocore/client.py": """
        from botocore.client import BaseClient
        class AioBaseClient(BaseClient):
            async def _make_api_call(self, operation_name, api_params): print("aio", operation_name)
    """,
}


def test_s3_is_read_and_never_written(run):
    program = """
        import asyncio
        from aiobotocore.client import AioBaseClient, BaseClient
        from botocore.waiter import Waiter
        for name in "GetObject", "PutObject", "DeleteObject", "SelectObjectContent":
            BaseClient("s3")._make_api_call(name, {"Bucket": "b", "Key": "ours"})
            asyncio.run(AioBaseClient("s3")._make_api_call(name, {}))
        assert BaseClient("s3")._make_api_call("CreateMultipartUpload", {})["UploadId"]
        BaseClient("sts")._make_api_call("AssumeRole", {})
        Waiter().wait(Bucket="b", Key="ours"), Waiter().wait(Bucket="b", Key="theirs")
    """
    assert run(program, BOTOCORE) == [
        *("GetObject", "aio GetObject", "SelectObjectContent", "aio SelectObjectContent"),
        *("AssumeRole", "wait theirs"),
    ]


GOOGLE = {
    "google/cloud/storage/_http.py": """
        class Connection:
            def api_request(self, *args, **kwargs): print(kwargs["path"])
    """,
    "google/cloud/storage/blob.py": """
        class Blob:
            name = "last.ckpt"
            def _do_upload(self, client, stream, content_type, size): print("uploaded")
    """,
    "gcsfs/core.py": """
        class GCSFileSystem:
            async def _call(self, method, path, *args, json_out=False, **kwargs): print(path)
    """,
}


def test_google_cloud_storage_is_read_and_never_written(run):
    program = """
        import asyncio
        from gcsfs.core import GCSFileSystem
        from google.cloud.storage import _http, blob
        for method in "GET", "DELETE", "POST", "PATCH":
            _http.Connection().api_request(method=method, path=f"/{method}", data={})
            asyncio.run(GCSFileSystem()._call(method, f"gcsfs/{method}"))
        print(blob.Blob()._do_upload(None, None, None, 1)["name"])
        chunk = GCSFileSystem()._call("POST", "", headers={"Content-Range": "bytes 5-9/*"})
        print(asyncio.run(chunk)[0]["Range"])
    """
    printed = run(program, GOOGLE | {"google/__init__.py": ""})

    assert printed == ["/GET", "gcsfs/GET", "last.ckpt", "bytes=0-9"]


@pytest.mark.parametrize(
    "search",
    ["PathFinder.find_spec(name, path)", "None if self.busy else self.again(name)"],
    ids=["by itself", "from the start"],
)
def test_another_import_hook_hides_nothing(run, search):
    hook = f"""
        import importlib.util, sys
        from importlib.machinery import PathFinder

        class Finder:
            busy = False
            def find_spec(self, name, path=None, target=None): return {search}
            def again(self, name):
                self.busy = True
                try: return importlib.util.find_spec(name)
                finally: self.busy = False

        sys.meta_path.insert(0, Finder())
    """
    program = """
        from loaderlint.runtime.probe.imports import after_import
        after_import("watched", lambda module: print(module.value))
        import comet_ml, watched
    """
    assert run(program, {"comet_ml.py": hook, "watched.py": "value = 3"}) == ["3"]
