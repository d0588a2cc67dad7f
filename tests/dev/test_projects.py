"""One command passes outside and under `run --dev`, for an ordinary user, with the gate on and no network."""

import glob
import json

import pytest

pytestmark = pytest.mark.long

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>answer</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
</properties><build><plugins>{}</plugins></build></project>"""
PLUGIN = "<plugin><artifactId>{}</artifactId><version>{}</version></plugin>"


def assert_it_answers_on_both_sides(user, command):
    """Inside first, which leaves nothing; and again on what the build outside has left."""
    answers = [side(command).splitlines()[-1] for side in (user.inside, user.outside, user.inside)]
    assert answers == ["42"] * 3


def test_python_with_a_venv_that_was_made_outside(user):
    check = "import unittest, answer\nclass T(unittest.TestCase):\n def test(self): print(answer.IT)"
    makefile = "test:\n\t@.venv/bin/pip --version\n\t@.venv/bin/python -m unittest"
    user.write({"test_it.py": check, "Makefile": makefile}, user.project)
    user.outside('python3 -m venv .venv; echo "IT = 42" > $(echo .venv/lib/*/site-packages)/answer.py')
    assert_it_answers_on_both_sides(user, "make test")


def test_node_with_a_dependency_from_the_users_cache(user):
    package = {"name": "answer", "version": "1.0.0", "bin": "answer.js"}
    program = "#!/usr/bin/env node\nconsole.log(42)"
    user.write({"src/answer/package.json": json.dumps(package), "src/answer/answer.js": program})
    user.write({"package.json": json.dumps({"scripts": {"test": "answer"}})}, user.project)
    user.outside("npm pack ../answer; npm install --offline ./answer-1.0.0.tgz; rm -r node_modules *.tgz")
    assert_it_answers_on_both_sides(user, "npm ci --offline && npm test")


def test_maven_with_plugins_from_the_users_repository(user):
    repository = user.home / ".m2/repository"
    # Some of its links lead to packages that aren't installed.
    user.outside("mkdir ~/.m2; cp -RL /usr/share/maven-repo ~/.m2/repository || true")
    jars = (repository / "org/apache/maven/plugins").glob("maven-*-plugin/[0-9]*/*.jar")
    plugins = {each.parent.parent.name: each.parent.name for each in jars}
    source = "class Answer { public static void main(String[] a) { System.out.println(42); } }"
    pom = POM.format("".join(PLUGIN.format(*each) for each in plugins.items()))
    user.write({"pom.xml": pom, "src/main/java/Answer.java": source}, user.project)
    # Java takes the home folder from the user's account, and this user has none.
    user.env["MAVEN_OPTS"] = f"-Duser.home={user.home}"
    assert_it_answers_on_both_sides(user, "mvn -B -o compile && echo && java -cp target/classes Answer")


def test_rust_with_a_crate_from_the_users_cache(user):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    library = user.home / "src/answer"
    user.write({"Cargo.toml": manifest.format("answer"), "src/lib.rs": "pub const IT: u8 = 42;"}, library)
    user.outside(
        "git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm a", library
    )
    source = 'extern crate answer; fn main() { println!("{}", answer::IT) } #[test] fn t() { main() }'
    needs = f'[dependencies]\nanswer = {{ git = "file://{library}" }}'
    user.write({"Cargo.toml": manifest.format("asker") + needs, "src/main.rs": source}, user.project)
    user.outside("cargo fetch; rm -rf ../answer")
    assert_it_answers_on_both_sides(user, "cargo test --offline && cargo run --offline")


def test_c_with_a_build_folder_from_either_side(user):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nadd_executable(answer a.c)"
    source = '#include <stdio.h>\nint main(void) { puts("42"); }'
    user.write({"CMakeLists.txt": lists, "a.c": source}, user.project)
    assert_it_answers_on_both_sides(user, "cmake -B build && cmake --build build && build/answer")


def test_postgresql_makes_a_database_and_serves_it(user):
    user.env["PATH"] += f":{max(glob.glob('/usr/lib/postgresql/*/bin'))}"
    script = """#!/bin/sh -e
        data=$(mktemp -d)
        initdb --no-sync -U asker "$data"
        pg_ctl -D "$data" -l "$data/log" -o "-k $data -h ''" start
        trap 'pg_ctl -s -D "$data" stop; rm -r "$data"' EXIT
        psql -h "$data" -U asker -Atc 'SELECT 6 * 7' postgres"""
    user.write({"check": script, "Makefile": "test:\n\t@./check"}, user.project)
    assert_it_answers_on_both_sides(user, "make test")


def test_headless_chromium_runs_a_pages_script(user):
    user.write({"page.html": "<script>document.write(6 * 7)</script>"}, user.project)
    # Its own sandbox needs a user namespace, which a workload may not make.
    quiet = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
    offline = "'--host-resolver-rules=MAP * ~NOTFOUND'"
    browser = f"chromium --headless --no-sandbox --disable-gpu {quiet} {offline} --dump-dom page.html"
    assert_it_answers_on_both_sides(user, f"{browser} | sed 's/.*<body>//; s/<.*//'")
