"""How the files in 0.1/ were made, for test_release_0_1.py. Never make them again.

From the repository's root, with release 0.1 (commit b71ce8a) checked out in OLD:

    python -P -c "import sys; sys.path[:0] = ['OLD', '.']; \\
        import tests.releases.release_0_1 as r; r.record()"

The files are as the release wrote them, but with FOLDER in place of the temporary folder.
"""

import contextlib
import importlib
import json
import os
import tempfile
from pathlib import Path

from tests.releases.interfaces import flags_of, keys_of, run
from tests.support.tiny_models import write_tiny_model

PAIR = "--target target.gguf --draft draft.gguf --threads 1"
LOADING = (
    "--offline --ctx 512 --device cpu --gpu-layers 0 --draft-gpu-layers 0 --no-mmap --bit-exact"
)
SAMPLING = (
    "--temperature 0.8 --top-k 40 --top-p 0.95 --min-p 0.01 --repeat-penalty 1.1 --seed 7 "
    "--threshold 0.2 --system Brief --no-raw --template-var mood=1"
)
MEASURING = "--prompts prompts.txt --limit 2 --max-tokens 12"
LINES = {
    "generate": f"generate Hello {PAIR} {LOADING} {SAMPLING} --file prompts.txt --no-lookup "
    "--messages messages.json --predict prompts.txt --draft-tokens 3 --accept exact "
    "--max-tokens 24 --stop never --explain --trace trace.jsonl",
    "bench": f"bench {PAIR} {LOADING} {MEASURING} -k 3 --runs 2 --min-speedup 0.0001 "
    "--export export.json --export export.csv",
    "verify": f"verify {PAIR} {SAMPLING} {MEASURING} -k 2 --runs 1",
    "tune": f"tune {PAIR} {SAMPLING} {MEASURING} --runs 1 --save tuned",
    "pull": "pull target.gguf --offline",
    "profiles": "profiles",
    "doctor": f"doctor {PAIR}",
}
EVERY_PROFILE_KEY = {
    **{"target": "target.gguf", "draft": ["absent.gguf", "draft.gguf"], "offline": True},
    **{"ctx": 512, "threads": 1, "device": "cpu", "gpu_layers": -1, "draft_gpu_layers": 0},
    **{"rpc": [], "mmap": False, "bit_exact": True, "kernels": "flash", "lookup": False},
    **{"draft_tokens": 2, "accept": "exact", "threshold": 0.5, "temperature": 0.7, "top_k": 50},
    **{"top_p": 0.9, "min_p": 0.02, "repeat_penalty": 1.2, "seed": 3, "max_tokens": 16},
    **{"stop": ["no", "\n\n\n"], "system": "Be brief.", "raw": False},
    "template_vars": {"enable_thinking": False},
}


def write_inputs(folder):
    write_tiny_model(folder / "target.gguf")
    write_tiny_model(folder / "draft.gguf", noise=0.1)
    (folder / "prompts.txt").write_text("One two one two one\nThree\n")
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    (folder / "messages.json").write_text(json.dumps(turns))


def record():
    app = importlib.import_module("specdec_cli.commands._main").app
    profiles = importlib.import_module("specdec_cli.models._profiles")
    kept = Path(__file__).absolute().with_name("0.1")
    kept.mkdir()
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        os.environ["SPECDEC_HOME"] = name
        write_inputs(Path(name))
        flags = flags_of(app)
        keys = {command: keys_of(run(app, line)) for command, line in LINES.items()}
        profiles.save_profile("profile", EVERY_PROFILE_KEY, "Every key")
        tokens = run(app, "generate Hello --profile profile")["tokens"]
        for key, value in {"flags": flags, "keys": keys, "profile-tokens": tokens}.items():
            Path(f"{key}.json").write_text(json.dumps(value, indent=1) + "\n")
        patterns = ("flags.*", "keys.*", "profile-*", "profiles/*", "export.*", "trace.*")
        for path in (path for pattern in patterns for path in Path().glob(pattern)):
            (kept / path.name).write_bytes(path.read_bytes().replace(name.encode(), b"FOLDER"))
