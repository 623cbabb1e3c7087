"""Secrets on the command line reach no report."""

import shlex

import pytest

from loaderlint.runtime.program import parse_program
from loaderlint.runtime.redaction import Secrets
from support import write


def hidden(command):
    words = shlex.split(command)
    return list(map(Secrets(words, {}).hide, words))


@pytest.mark.parametrize(
    "command",
    [
        "train.py --api-key {}",
        "train.py --api_key={} --lr 1",
        "train.py --hf-token {} --wandbApiKey {}",
        "train.py --db-password {}",
        "train.py --api-keys {} --key2 {}",
        "train.py --jwt {} --token-str {}",
        "train.py --opts TOKEN {}",
        "train.py +logger.comet.api_key={}",
        "env AWS_SECRET_ACCESS_KEY={} python train.py",
        "sh -c 'python train.py --token {} --lr 1'",
        "sh -c 'export HF_TOKEN=\"{}\"; python train.py'",
        """train.py --config '{{"lr": 1, "api_key": "{}"}}'""",
        "train.py --db postgres://me:{}@db/runs",
        "train.py --data 'https://host/x.tar?sv=1&sig={}&se=2'",
        "train.py --header 'Authorization: Bearer {}'",
    ],
)
@pytest.mark.parametrize("secret", ["abc", "s3cr3t+Value.1"])
def test_a_secret_is_hidden(command, secret):
    assert hidden(command.format(secret, secret)) == shlex.split(command.format("***", "***"))


@pytest.mark.parametrize(
    "command",
    [
        "train.py --db postgres://me:a/s3cr3t@db/runs",
        "sh -c 'wandb login --relogin 0123s3cr3t && python train.py'",
        r"sh -c 'python train.py --password a\ s3cr3t'",
    ],
)
def test_no_part_of_a_secret_is_left(command):
    assert "s3cr3t" not in " ".join(hidden(command))


def test_a_command_is_found_though_a_secret_is_part_of_its_name():
    assert parse_program(["sh", "run.sh", "--key", "sh"]).argv[0].endswith("/sh")


def test_a_token_is_known_by_its_form():
    assert hidden("train.py hf_" + "a1B" * 11) == ["train.py", "***"]


@pytest.mark.parametrize(
    "command",
    [
        "train.py --max-tokens 512 --tokenizer bert --keypoints 17",
        "train.py --label-key class --pad_token x --passes 3",
        "train.py --use-auth-token --lr 0.1",
        "train.py --use_auth_token True --amp True",
        "train.py --max_token 512 --secret_size 100 --epochs 100",
        "train.py --data https://host:8080/a@b",
        "monkey run --author me --dataset turkey val",
    ],
)
def test_other_arguments_stay(command):
    assert hidden(command) == shlex.split(command)


@pytest.mark.parametrize("command", [("validate",), ("profile", "--max-batches", 9)])
def test_no_report_has_the_key(workdir, cli, command):
    write(workdir, {"train.py": "import sys; print(sys.argv); assert 'k3y' in sys.argv"})

    words = ("--html", "r.html", "--output-format", "json", "train.py", "--api-key", "k3y")
    result = cli(*command, *words)

    page = (workdir / "r.html").read_text()
    assert result.exit_code == 0
    assert "--api-key" in result.stdout and "--api-key" in page
    assert "k3y" not in result.stdout + result.stderr + page


def test_a_key_from_the_environment_is_hidden_in_the_programs_output(workdir, cli, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef")
    write(workdir, {"train.py": "import os; raise SystemExit(os.environ['WANDB_API_KEY'] + '!')"})

    assert "***!" in cli("validate", "train.py").stderr
