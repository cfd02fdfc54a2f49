"""Fetch a program into a folder, from conda-forge or apt, without root and without changing the system.

Both use whatever mirrors the machine's own package managers are set up with.
"""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape


class InstallError(Exception):
    """A package manager could not provide a program."""


@dataclass(frozen=True)
class Program:
    """An executable, and the packages that provide it."""

    name: str
    conda_package: str | None = None
    apt_packages: tuple[str, ...] = ()
    apt_path: str = ""  # where the packages put the executable


@dataclass(frozen=True)
class Installer:
    """One way of getting a program, such as conda-forge or apt."""

    source: str
    # Takes the tools folder, and leaves an executable of the program's name in its bin/.
    install: Callable[[Program, Path], None]


def installers_for(program: Program) -> list[Installer]:
    """Returns the ways that this machine has of getting the program, best first."""
    found = []
    if program.conda_package and _conda():
        found.append(Installer("conda-forge", _from_conda_forge))
    if program.apt_packages and shutil.which("apt-get") and shutil.which("dpkg"):
        found.append(Installer("apt", _from_apt))
    return found


def _conda() -> str | None:
    """Returns the path of a package manager that can install from conda-forge, or None if there is none."""
    for name in ("micromamba", "mamba", "conda"):
        if path := shutil.which(name):
            return path
    return None


def _from_conda_forge(program: Program, tools: Path) -> None:
    home = tools / "conda"
    prefix = home / program.name
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted run left
    _run(
        f"{_conda()}",
        *("create", "--yes", "--quiet", "--prefix", str(prefix)),
        *("--override-channels", "--channel", "conda-forge", f"{program.conda_package}"),
        CONDA_PKGS_DIRS=str(home / "packages"),
        MAMBA_ROOT_PREFIX=str(home),
        CONDA_REGISTER_ENVS="false",
    )
    _write_launcher(tools, program.name, prefix / "bin" / program.name, {})


def _from_apt(program: Program, tools: Path) -> None:
    root = tools / "apt" / program.name
    shutil.rmtree(root, ignore_errors=True)
    for package in _download_debs(program.apt_packages, tools / "apt"):
        _run("dpkg", "-x", str(package), str(root))
        package.unlink()
    _write_launcher(tools, program.name, root / program.apt_path, _environment_of(root))


def _download_debs(packages: tuple[str, ...], home: Path) -> list[Path]:
    """Downloads the packages, and those of their dependencies that the system lacks, and returns the files."""
    lists = home / "lists"
    archives = home / "archives"
    shutil.rmtree(archives, ignore_errors=True)
    for folder in (lists, archives):
        (folder / "partial").mkdir(parents=True, exist_ok=True)
    options = [f"Dir::State::Lists={lists}", f"Dir::Cache={home}", f"Dir::Cache::Archives={archives}"]
    apt = ["apt-get", "--quiet", "--yes", *(f"-o{option}" for option in [*options, "Debug::NoLocking=1"])]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
    return sorted(archives.glob("*.deb"))


def _environment_of(root: Path) -> dict[str, str]:
    """Returns the environment variables that show a program the libraries and fonts unpacked beside it."""
    libraries = sorted({str(library.parent) for library in root.rglob("lib*.so*")})
    environment = {"LD_LIBRARY_PATH": os.pathsep.join(libraries)} if libraries else {}
    fonts = root / "usr/share/fonts"
    if fonts.is_dir():
        config = root / "fonts.conf"
        config.write_text(
            '<fontconfig><include ignore_missing="yes">/etc/fonts/fonts.conf</include>'
            f"<dir>{escape(str(fonts))}</dir><cachedir>{escape(str(root / 'font-cache'))}</cachedir>"
            "</fontconfig>\n"
        )
        environment["FONTCONFIG_FILE"] = str(config)
    return environment


def _write_launcher(tools: Path, name: str, executable: Path, environment: dict[str, str]) -> None:
    """Writes a script in the tools folder's bin/ that runs the executable with these environment variables."""
    if not executable.is_file():
        raise InstallError(f"the package holds no {name}")
    exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in environment.items())
    launcher = tools / "bin" / name
    launcher.parent.mkdir(parents=True, exist_ok=True)
    # exec keeps the process id, so whoever started the launcher can stop the program.
    launcher.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(executable))} "$@"\n')
    launcher.chmod(0o755)


def _run(*command: str, **environment: str) -> None:
    done = subprocess.run(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise InstallError(lines[-1].strip() if lines else f"exit status {done.returncode}")
