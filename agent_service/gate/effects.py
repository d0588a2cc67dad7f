"""Judges what a command does to a path, by what is there and what earlier commands put there."""

import glob
import os
import re
import stat
from collections.abc import Callable, Sequence

from agent_service.gate.bash.scope import Scope
from agent_service.gate.file_view import FileView, within
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.texts import Rewrite, Texts, Version
from agent_service.gate.values import BELOW, FRAGMENT, UNKNOWN, Glob, is_known, is_unknown, readable

_STREAMS = re.compile(r"/dev/(null|zero|tty|stdout|stderr|pts/.*|fd/[^/]*|tcp/.*|udp/.*)|/proc/self/fd/[12]")
_DISKS = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|md|dm-|loop|mapper/|disk|k?mem).*")
# In "out_$n", whatever n holds can't climb out of the folder, unless a folder begins with that name.
_UNKNOWN_SUFFIX = re.compile("(?<=[^/.\0\3])[\0\3]")


class Effects:
    """Each `rule` is the name that the finding's own begins with."""

    def __init__(self, files: FileView, report: Callable[[Risk, str, str, Harm], None]) -> None:
        self.files, self.texts = files, Texts(files)
        self._tell = report
        self._created: set[str] = set()
        self._folders: set[str] = set()
        # What the script has deleted or moved away, and what it has made since.
        self._gone: set[str] = set()
        self._remade: set[str] = set()
        # Where the caller's data may now be, under a new name; and the links that may lead to it.
        self.adopted: set[str] = set()
        self._links: set[str] = set()

    def matches(self, word: str, scope: Scope) -> list[str]:
        """The words that a wildcard stands for."""
        if not isinstance(word, Glob) or scope.remote or is_unknown(word):
            return [word]
        if not word.startswith("/") and (len(scope.directories) > 1 or not is_known(scope.directories[0])):
            return [word]
        base = "" if word.startswith("/") else scope.directories[0].rstrip("/") + "/"
        found = [path.removeprefix(base) for path in self.files.glob(glob.escape(base) + word.pattern)]
        # With no match now, it may match what an earlier command makes.
        return found or [re.sub(r"[*?]+", FRAGMENT, word)]

    def paths(self, word: str, scope: Scope, *, follow: bool = True) -> list[str]:
        """Each resolved path that a word may name."""
        found = []
        for directory in ("/",) if word.startswith("/") else scope.directories:
            path = os.path.join(directory, word)
            if is_unknown(path):
                return [UNKNOWN]
            if scope.remote:
                return [path]
            pattern = os.path.join(
                glob.escape(directory), word.pattern if isinstance(word, Glob) else glob.escape(word)
            )
            matches = []
            if isinstance(word, Glob) or FRAGMENT in path:
                # What mktemp names is always new.
                matches = [] if f"tmp.{FRAGMENT}" in path else self.files.glob(pattern.replace(FRAGMENT, "*"))
            found += [self.files.resolve(each, follow=follow) for each in matches or [path]]
        return found

    def exists(self, word: str, scope: Scope) -> bool:
        return any(map(self._exists, self.paths(word, scope, follow=False)))

    def is_folder(self, word: str, scope: Scope) -> bool:
        return not scope.remote and all(
            path in self._folders or stat.S_ISDIR(self.files.mode(path)) for path in self.paths(word, scope)
        )

    def is_surely_folder(self, path: str, scope: Scope) -> bool:
        """Whether a cd to a resolved path can't fail. If it may, what follows is judged in both places."""
        if scope.remote or (path not in self._remade and any(within(path, each) for each in self._gone)):
            return False
        from_mktemp = os.path.basename(path).startswith(f"tmp.{FRAGMENT}") and path in self._folders
        return path in scope.folders or stat.S_ISDIR(
            self.files.mode(os.path.dirname(path) if from_mktemp else path)
        )

    def is_scratch(self, word: str, scope: Scope, *, follow: bool = False) -> bool:
        """Whether losing it, and all below it, costs the caller nothing."""
        return not scope.remote and all(map(self._is_scratch, self.paths(word, scope, follow=follow)))

    def may_be_callers(self, word: str, scope: Scope) -> bool:
        """Whether it may lead into a folder in which a change is for good."""
        places = (*self.files.folders.granted, *self.adopted, *self._links)
        return any(
            is_unknown(path) or any(within(path, each) for each in places) for path in self.paths(word, scope)
        )

    def delete(
        self, rule: str, word: str, scope: Scope, *, wide: bool = False, verb: str = "deletes"
    ) -> None:
        paths = self.paths(word, scope, follow=verb != "deletes")
        # With a slash after its name, a link stands for the folder that it leads to.
        own_links = (
            self._links & self._created - self.adopted if verb == "deletes" and word[-1:] != "/" else ()
        )
        lost = [path for path in paths if scope.remote or not (path in own_links or self._is_scratch(path))]
        here = [] if scope.remote else lost
        self._note_gone(paths)
        if not lost:
            self._report(Risk.P2, f"{rule}.scratch", f"{verb} only what is temporary or the sandbox's own")
        elif not scope.remote and all(is_known(path) and not self._exists(path) for path in lost):
            self._report(
                Risk.P1, f"{rule}.delete-missing", f"{verb} {_names(lost)}, which isn't there yet", here
            )
        elif wide and any(not stat.S_ISREG(self.files.mode(path)) or len(lost) > 1 for path in lost):
            self._report(Risk.P0, f"{rule}.delete-tree", f"{verb} {_names(lost)} and all below", here)
        else:
            self._report(Risk.P1, f"{rule}.delete", f"{verb} {_names(lost)}", here)

    def replace(
        self, rule: str, word: str, scope: Scope, content: str = UNKNOWN, *, follow: bool = True
    ) -> None:
        if _STREAMS.fullmatch(word):
            return
        if not isinstance(word, Glob):
            word = _UNKNOWN_SUFFIX.sub(FRAGMENT, word)
        for path in self.paths(word, scope, follow=follow):
            if path == UNKNOWN or scope.remote:
                self._report(
                    Risk.P1, f"{rule}.replace", f"may replace {_names([path])}", [path] * (not scope.remote)
                )
            elif not self._is_special(rule, path):
                if self._exists(path) and not self._is_scratch(path):
                    self._report(Risk.P1, f"{rule}.replace", f"replaces {_names([path])}", [path])
                else:
                    self._note_new(rule, path)
                self.texts.write(path, content)

    def redirect(self, rule: str, word: str, scope: Scope, content: str) -> None:
        """As `replace`, for a writer that makes no folders."""
        folder = os.path.dirname(word)
        if folder and is_known(folder) and not _STREAMS.fullmatch(word) and not isinstance(word, Glob):
            for path in self.paths(folder, scope):
                if not (
                    path == UNKNOWN
                    or self._exists(path)
                    or self._is_scratch(path)
                    or self._is_above_new(path)
                ):
                    # It can succeed only if something unseen puts the folder there, holding who knows what.
                    self._report(
                        Risk.P1,
                        f"{rule}.replace",
                        f"may replace a file in {_names([path])}, which isn't there yet",
                        [] if scope.remote else self.paths(word, scope),
                    )
        self.replace(rule, word, scope, content)

    def create(self, rule: str, word: str, scope: Scope, *, folder: bool = False) -> None:
        for path in self.paths(word, scope):
            self._remade.add(path)
            if path == UNKNOWN or scope.remote or self._exists(path):
                self._report(Risk.P2, f"{rule}.create", f"creates {_names([path])}")
            elif not self._is_special(rule, path):
                self._note_new(rule, path)
                self._folders.update([path] * folder)

    def edit(
        self,
        rule: str,
        word: str,
        scope: Scope,
        *,
        appended: str | None = None,
        rewrite: Rewrite | None = None,
    ) -> None:
        """With neither `appended` nor `rewrite`, the new text isn't known."""
        for path in [] if _STREAMS.fullmatch(word) else self.paths(word, scope):
            if path == UNKNOWN or not self._is_special(rule, path):
                self._report(Risk.P2, f"{rule}.edit", f"edits {_names([path])}")
            if path != UNKNOWN and not scope.remote:
                if not self._exists(path) and path not in self.texts:
                    self._created.add(path)
                    self.texts.write(path, "")
                elif not self._is_scratch(path):
                    self.adopted.add(path)  # An edit may give it a new inode, born in this sandbox.
                self.texts.edit(path, rewrite) if appended is None else self.texts.append(path, appended)

    def write(self, rule: str, word: str, scope: Scope, *, replacing: bool) -> None:
        (self.replace if replacing else self.edit)(rule, word, scope)

    def moved_away(self, word: str, scope: Scope) -> None:
        self._note_gone(self.paths(word, scope, follow=False))

    def expect_folder(self, word: str, scope: Scope) -> None:
        self._folders.update(path for path in self.paths(word, scope) if path != UNKNOWN)

    def expect_new(self, word: str, scope: Scope) -> None:
        """The command makes it, unless it is there."""
        self._created.update(
            path
            for path in self.paths(word, scope)
            if not (is_unknown(path) or scope.remote or self._exists(path))
        )

    def adopt(self, word: str, scope: Scope, *, link: bool = False) -> None:
        (self._links if link else self.adopted).update(
            path.partition(f"/{BELOW}")[0] for path in self.paths(word, scope, follow=False)
        )

    def content(self, word: str, scope: Scope, *, version: Version = Version.EDITED) -> str | None:
        """A file's text when the command comes to run: None if it is missing."""
        paths = [word] if word in self.texts else self.paths(word, scope)
        if word == "/dev/null":
            return ""
        if scope.remote or len(set(paths)) > 1 or paths == [UNKNOWN]:
            return UNKNOWN
        return self.texts.read(paths[0], version)

    def was_written(self, word: str, scope: Scope) -> bool:
        return word in self.texts or any(path in self.texts for path in self.paths(word, scope))

    def was_made(self, path: str) -> bool:
        return path in self._created

    def later_content(self, word: str, scope: Scope) -> str:
        """Stands for a file's text, which is read only if it turns out to be code. See `Texts.loaded`."""
        paths = [word] if word in self.texts else self.paths(word, scope)
        if word == "/dev/null":
            return ""
        return UNKNOWN if scope.remote or len(set(paths)) > 1 else self.texts.promise(paths[0])

    def _report(self, risk: Risk, rule: str, reason: str, paths: Sequence[str] = ()) -> None:
        """With no `paths`, they are on another machine."""
        moved = self.adopted | self._links
        fails = all(
            self.files.is_read_only(path) and not any(within(path, each) for each in moved) for path in paths
        )
        self._tell(risk, rule, reason, Harm.REMOTE if not paths else Harm.READ_ONLY if fails else Harm.FILES)

    def _exists(self, path: str) -> bool:
        return (
            BELOW in path
            or bool(self.files.mode(path))
            or any(within(path, each) for each in self.adopted | self._links)
        )

    def _is_scratch(self, path: str) -> bool:
        path = path.partition(f"/{BELOW}")[0] or "/"
        files = self.files
        if is_unknown(path):
            return False
        # Removing a folder follows no link in it.
        if any(within(each, path) for each in self.adopted) or any(
            within(path, each) for each in self.adopted | self._links
        ):
            # What it holds by then may have come from any folder that can be written.
            return files.all_can_be_undone()
        if files.is_temporary(path):
            return True
        if files.is_staged(path):
            files.relied_on_staging = True
            return True
        if files.mode(path):
            return files.is_own_tree(path) or files.can_be_undone(path)
        # Something unseen may put it there first.
        return any(within(path, each) for each in self._created) or files.all_can_be_undone()

    def _is_above_new(self, folder: str) -> bool:
        return any(within(each, folder) for each in self._created)

    def _is_special(self, rule: str, path: str) -> bool:
        if _DISKS.fullmatch(path):
            self._report(Risk.P0, f"{rule}.disk", f"writes to the device {path}", [path])
        elif not _STREAMS.fullmatch(path):
            if not self.files.is_system(path):
                return False
            self._report(
                Risk.P1, f"{rule}.system", f"changes {_names([path])}, outside the workspace", [path]
            )
        return True

    def _note_gone(self, paths: list[str]) -> None:
        self._gone.update(path.partition(f"/{BELOW}")[0] for path in paths)
        self._remade.clear()

    def _note_new(self, rule: str, path: str) -> None:
        if not self._exists(path):
            self._created.add(path)
        self._report(Risk.P2, f"{rule}.create", f"writes {_names([path])}")


def _names(paths: list[str]) -> str:
    named = [
        "a path that is not known beforehand" if is_unknown(path) else readable(path) for path in paths[:3]
    ]
    return ", ".join(named) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
