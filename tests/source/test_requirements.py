"""`ctx.project_allows`: what a project's requirement files say about a library's version."""

import pytest

from loaderlint.engine.context import Context
from support import project, write
from support.programs import FAULTY

POETRY = "[tool.poetry.dependencies]\ntorch = {}\n"
PINNED = [
    *(
        {"requirements.txt": line}
        for line in (
            *("torch==2.0.1", "Torch == 1.7.1+cu110  # old", "torch<2.1", "torch<=2.0", "torch<2"),
            *("torch>=1.4,<2", "torch~=1.13", "torch~=2.0.1", "torch==1.*", "torch (==1.2)"),
            *("torch[opt]==1.9; python_version<'3.9'", "pytorch=1.4.0=py3.7_cuda10", "torch==2"),
            "torch @ https://example.invalid/torch-1.13.1%2Bcu117-cp310-linux_x86_64.whl",
        )
    ),
    {"requirements.txt": "numpy\r\ntorch==1.7\r\n".encode("utf-16")},
    {"requirements.txt": "-r pins/a.pip", "pins/a.pip": "-r ../requirements.txt\ntorch==1.7"},
    {"requirements/base.txt": "torch==1.7"},
    {"src/requirements-dev.txt": "torch==1.7"},
    {"environment.yml": "dependencies:\n  - pytorch::pytorch=2.0\n"},
    {"env.yaml": "dependencies:\n  - pytorch 1.7.*\n"},
    {"environment.yml": "dependencies:\n  - pip:\n    - 'torch==1.7.1'\n"},
    {"setup.cfg": "[options]\ninstall_requires =\n  torch<2\n"},
    {"setup.cfg": "[options]\ninstall_requires = torch<2\n"},
    {"setup.py": "setup(install_requires=['numpy', 'torch==1.8'])"},
    {"pyproject.toml": '[project]\ndependencies = ["torch>=1,<2.1"]'},
    *({"pyproject.toml": POETRY.format(v)} for v in ('"^1.13"', '"~2.0"', '{version = "1.9.0"}')),
]
ALLOWED = [
    {},
    *(
        {"requirements.txt": line}
        for line in (
            *("torch", "torch>=1.4", "torch==2.1.0", "torch==2.10", "torch<=2.1", "torch<2.2"),
            *("torch~=2.0", "torch==2.*", "torch!=2.0", "# torch==1.7", "torchvision==0.8"),
            *("pytorch-lightning==1.5", "torch; python_version<'2'", "torch >= 1.4", "torch==("),
        )
    ),
    {"other/requirements.txt": "torch==1.7"},
    {"environment.yml": "dependencies:\n  - pytorch=2\n  - pytorch-cuda=1.8\n"},
    {"setup.py": "# 'torch==1.7'\nsetup()"},
    {"setup.py": "setup(", "pyproject.toml": "["},
    *({"pyproject.toml": POETRY.format(v)} for v in ('"^2.0"', '"*"', '"^1.13 || ^2"')),
]


@pytest.mark.parametrize("files", [*PINNED, *ALLOWED], ids=str)
def test_pins(files):
    with project({"src/train.py": "", **files}) as (session, folder):
        path = str(folder / "src/train.py")
        assert session.project_of(path).allows(path, "torch", "2.1") == (files in ALLOWED)


def test_cached_findings_follow_the_requirements(cli, workdir, monkeypatch):
    finding = Context.finding

    def telling(ctx, at, message, **rest):
        return finding(ctx, at, f"allowed: {ctx.project_allows('torch', '2.1')}", **rest)

    monkeypatch.setattr(Context, "finding", telling)
    write(workdir, {"train.py": FAULTY})
    assert "allowed: True" in cli("check").stdout
    for pin, expected in (("1.7", False), ("2.7", True)):
        write(workdir, {"requirements.txt": f"torch=={pin}"})
        assert f"allowed: {expected}" in cli("check").stdout
