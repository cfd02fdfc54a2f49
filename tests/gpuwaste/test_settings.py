"""Settings from flags, the environment and a file, as people really write them."""

import pytest

from core.model.errors import GpuWasteError
from gpuwaste.settings import Settings, load

CLEAN = "# Prices in €.\ngpu_price: 2.5\nwindow: 3d\nteam_channels:\n  vision: team-vision\n"


@pytest.fixture
def from_file(tmp_path):
    def from_file(content, **flags):
        (path := tmp_path / "gpuwaste.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, flags)

    return from_file


def test_a_flag_wins_over_the_environment_and_that_over_the_file(from_file, monkeypatch):
    assert from_file(CLEAN).gpu_price == 2.5
    monkeypatch.setenv("GPUWASTE_GPU_PRICE", "3")
    monkeypatch.setenv("GPUWASTE_POOL_PRICES", '{"a": 1}')
    assert (from_file(CLEAN).gpu_price, from_file(CLEAN).pool_prices) == (3, {"a": 1})
    assert from_file(CLEAN, gpu_price="4").gpu_price == 4


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}repo:\n...\n",
        CLEAN.replace("2.5", '"2.5"  ').replace("3d", "72 H"),
        CLEAN.replace(": 2.5", ":\t2.5\t# tabs"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(from_file, saved):
    assert from_file(saved) == from_file(CLEAN)


def test_names_that_yaml_would_turn_into_numbers_or_booleans_stay_names(from_file):
    assert from_file("team_channels: {no: 007, 1.10: on}").team_channels == {"no": "007", "1.10": "on"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("gpu_prize: 2", r"gpu_prize in .* is not a setting\. Did you mean gpu_price\?"),
        ("gpu-price: 2", r"Did you mean gpu_price\?"),
        ("gpu_price: $2", "give a plain number"),
        ("gpu_price: -1", "greater than 0"),
        ("gpu_price: .nan", "gpu_price in .* is not valid"),
        ("pool_prices: {a: cheap}", r"pool_prices in .* \(a\) is not valid"),
        ("window: 90d", "from 4h to 30d"),
        ("schedule: weekly", "five fields"),
        ("schedule: 0 9 31 2 *", "five fields"),
        ("timezone: Berlin", "timezone in .* is not valid"),
        ("working_hours: 9-5", "such as .Mon-Fri 09:00-17:00"),
        ("working_hours: 22:00-06:00", "within one day"),
        ("schedule: */5 * * * *", "Quote a key or value"),
        ("pilot_teams: vision", "give a list"),
        (r'kubeconfig: "C:\Users\me"', "Windows path in single quotes"),
        ("at: 2999-01-01T00:00Z", "a time that has passed"),
        ("listen: localhost:80800", "as HOST:PORT"),
        ("window: 7", "from 4h to 30d"),
        ("selector: cluster=prod", 'such as cluster="prod"'),
        ('selector: a="b"} or {c="d"', "give label matchers"),
        ("repo: https://github.com/acme/gitops", "OWNER/NAME"),
        ("channel: #gpu-platform", "channel in .* is empty.*quotes"),
        ("team_channels:\n  a: #b", r"team_channels in .* \(a\) .* is empty.*quotes"),
        pytest.param("a: " + "[" * 200_000, "nest", id="deep"),
        ("gpu_price: 1\ngpu_price: 2", "gpu_price is set twice, on line 2"),
        ("gpu_price: 1\n  window: 2d", "not valid YAML.*line 2"),
        ("team_channels:\n\ta: b", "line 2. Indent with spaces"),
        ("gpu_price=2", "should hold lines such as"),
        ("github_token: abc", "Put it in the environment as GITHUB_TOKEN"),
        ("prometheus_token: “abc”", "prometheus_token in .* is not valid"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        pytest.param("#" * (2 << 20), "over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_fix(from_file, content, said):
    with pytest.raises(GpuWasteError, match=said):
        from_file(content)


def test_a_mistyped_variable_is_named_but_kubernetes_own_are_not(monkeypatch):
    monkeypatch.setenv("GPUWASTE_REDIS_SERVICE_HOST", "10.0.0.1")
    monkeypatch.setenv("GPUWASTE_PORT_8080_TCP", "tcp://10.0.0.2:8080")
    assert load(None, {}) == Settings()
    monkeypatch.setenv("GPUWASTE_PROMETHEUS_URL", "http://localhost:9090")
    with pytest.raises(
        GpuWasteError, match=r"GPUWASTE_PROMETHEUS_URL is not a setting\. Did you mean GPUWASTE_PROMETHEUS\?"
    ):
        load(None, {})


def test_schedules_hours_and_groups_are_read_as_people_type_them(from_file):
    typed = from_file("working_hours: mon \u2013 FRI  9:00 - 17:00\nschedule: 0 9 * * mon-fri\napprovers: {a: [b]}")
    assert typed.working_hours == from_file("working_hours: Mon-Fri 09:00-17:00").working_hours
    assert (typed.working_hours.weekdays, typed.approvers) == ({0, 1, 2, 3, 4}, {"a": ("b",)})


@pytest.mark.parametrize("line", ["security_channel: #gpu-security", "security_channel:", "pilot_teams: ~"])
def test_a_key_with_no_value_is_unset_with_a_message(from_file, capsys, line):
    assert from_file(line) == Settings()
    said = capsys.readouterr().err
    assert said.startswith(f"gpuwaste: {line.partition(':')[0]} in ")
    assert "has no value" in said
