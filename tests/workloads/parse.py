"""Parse, compile and serialise modules of the standard library.

usage: parse.py [ROUNDS [MODULE...]]
"""

import ast
import importlib
import inspect
import json
import sys

rounds = int(sys.argv[1]) if sys.argv[1:] else 3
modules = [importlib.import_module(name) for name in sys.argv[2:] or ("argparse", "ast", "inspect", "typing")]
total = 0
for _ in range(rounds):
    for module in modules:
        tree = ast.parse(inspect.getsource(module))
        compile(tree, module.__name__, "exec")
        nodes = [{"kind": type(node).__name__, "fields": node._fields} for node in ast.walk(tree)]
        total += len(json.loads(json.dumps(nodes))) + len(ast.unparse(tree))
print(total)
