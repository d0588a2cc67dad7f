"""Git on the host, for the caller's side of a test."""

import subprocess

IDENTITY = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in
            (("NAME", "tester"), ("EMAIL", "tester@example.com"))}  # fmt: skip


def git(folder, *words, **options):
    env = {"PATH": "/usr/bin:/bin", **IDENTITY}
    argv = ["git", "-c", "safe.directory=*", "-C", folder, *words]
    done = subprocess.run(argv, env=env, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace")


def committed(folder):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "tester")
    git(folder, "config", "user.email", "tester@example.com")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return folder
