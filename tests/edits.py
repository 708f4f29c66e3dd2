"""Runs scenarios on a framework whose source is edited as it is imported. Nothing on disk changes.

One process imports all that the edits leave alone, and then forks the ranks of each edit.
"""

import importlib
import json
import os
import re
import signal
import sys
import traceback
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    """It replaces a pattern in the modules with these names, and in those below them."""

    modules: tuple
    pattern: str
    replacement: str
    scenarios: tuple
    must_work: bool = False


class Editor:
    def __init__(self, edit):
        self.edit, self.count = edit, 0

    def find_spec(self, name, path, target=None):
        if not any(f"{name}.".startswith(f"{module}.") for module in self.edit.modules):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            source, count = re.subn(self.edit.pattern, self.edit.replacement, spec.loader.get_source(name))
            if count:
                self.count += count
                spec.loader.get_code = lambda name: compile(source, spec.origin, "exec")
        return spec


def outcome_of(scenario):
    """ "right", the message of idxgen's error for a changed framework, or a traceback."""
    from idxgen_adapters.torch.hosts.host import FrameworkChangedError

    try:
        scenario()
    except FrameworkChangedError as error:
        return str(error)
    except BaseException:
        return traceback.format_exc()
    return "right"


def run_rank(edit, module, rank, world_size):
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size), LOCAL_WORLD_SIZE=str(world_size)
    )
    signal.alarm(300)
    assert not sys.modules.keys() & set(edit.modules)
    sys.meta_path.insert(0, editor := Editor(edit))
    import ranks

    ranks.join(Path.cwd(), rank, world_size)
    outcomes = {name: outcome_of(getattr(importlib.import_module(module), name)) for name in edit.scenarios}
    Path(f"outcome.{rank}").write_text(json.dumps({"edits": editor.count, "outcomes": outcomes}))


def serve(job):
    """Each edit gets a folder with its number."""
    for name in job["preloaded"]:
        importlib.import_module(name)
    for number, fields in enumerate(job["edits"]):
        os.mkdir(str(number))
        children = []
        for rank in range(job["world_size"]):
            if child := os.fork():
                children.append(child)
                continue
            try:
                os.chdir(str(number))
                run_rank(Edit(*fields), job["module"], rank, job["world_size"])
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        for child in children:
            os.waitpid(child, 0)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
