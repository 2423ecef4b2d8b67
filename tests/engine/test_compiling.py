"""Each function is compiled once, for one signature."""

import importlib
import pkgutil

from fastsmooth import _engine
from fastsmooth._engine.runtime.compiling import _Lazy
from tests.support.processes import output, start


def test_each_compiled_function_has_one_signature_and_loads_without_the_compiler():
    names = [own.name for own in pkgutil.walk_packages(_engine.__path__, _engine.__name__ + ".")]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    entries = {member for member in members if isinstance(member, _Lazy) and member._cache}
    assert len(entries) > 10
    assert {len(entry.dispatcher.signatures) for entry in entries} == {1}

    # Loading skips the compiler's set-up, so no cached function may need a symbol from that.
    script = f"""
        import importlib, sys
        for module, name in {[(entry.__module__, entry.__name__) for entry in entries]}:
            getattr(importlib.import_module(module), name).dispatcher
        print(line_is_kept(), "numba.np.arraymath" in sys.modules)
    """
    assert output(start(script)) == "True False"
