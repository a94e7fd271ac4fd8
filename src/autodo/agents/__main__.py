"""`python -m autodo.agents` lists every agent's settings, with defaults and the ranges searched."""

from autodo.agents import BAYES, OFFLINE, REGISTRY

for name, kind in (REGISTRY | OFFLINE | BAYES).items():
    print(f"{name}: {(kind.__doc__ or '').splitlines()[0]}")
    for setting, default in kind().settings().items():
        print(f"    {setting:<15}{default!s:<10}{kind().space().get(setting, '')}".rstrip())
