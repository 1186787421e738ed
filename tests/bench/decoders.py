"""Language and speech decoders against onnxruntime-genai, llama.cpp and CTranslate2; see docs/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import onnxruntime_genai
from compare import CACHE, with_spread
from compare import hone as hone_command
from decoder_facts import FACTS
from decoding import WHISPER_START, Session, Text, made, transcribe
from sources import open_peer

import hone

PROMPT, PASTS, TIMED_TOKENS = 256, (64, 1000), 32
STEPS = [f"A prompt of {PROMPT}", *(f"A token after {past}" for past in PASTS)]
TOKENS = np.random.RandomState(0).randint(1000, 30000, max(PASTS) + TIMED_TOKENS).tolist()
WHISPER_TOKENS = 60  # What 20 seconds of speech give.
END_OF_SPEECH = 50257
REST_SECONDS = 0.1  # For the last runtime's threads to stop spinning.

Timer = Callable[[], list[float]]  # It gives milliseconds for each row of a table.


def milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def time_steps(begin: Callable[[], Callable[[list[int]], object]]) -> list[float]:
    """`begin` starts a text, and gives the function that adds tokens to it."""
    times = [min(milliseconds(partial(begin(), TOKENS[:PROMPT])) for _ in range(2))]
    for past in PASTS:
        add = begin()
        add(TOKENS[:past])
        times.append(statistics.mean(milliseconds(partial(add, [token])) for token in TOKENS[past:][:TIMED_TOKENS]))
    return times


def genai_timer(threads: int) -> Timer:
    config = onnxruntime_genai.Config(str(made("smollm_genai")))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = onnxruntime_genai.Model(config)

    def begin() -> Callable[[list[int]], object]:
        parameters = onnxruntime_genai.GeneratorParams(model)
        parameters.set_search_options(max_length=len(TOKENS) + 1)
        add: Callable[[list[int]], object] = onnxruntime_genai.Generator(model, parameters).append_tokens
        return add

    return partial(time_steps, begin)


def time_llama(llama_bench: Path, threads: int) -> list[float]:
    """With and without its fused attention, whichever is faster."""
    program = [str(llama_bench), "-m", str(made("smollm_llama") / "model.gguf")]
    rows = []
    for test in f"-p {PROMPT} -n 0", f"-p 0 -n {TIMED_TOKENS} -d {PASTS[0]},{PASTS[1]}":
        flags = f"{test} -t {threads} -fa 0,1 -r 2 -o json".split()
        rows += json.loads(subprocess.run([*program, *flags], check=True, capture_output=True).stdout)
    return [
        min(min(row["samples_ns"]) / 1e6 / max(row["n_gen"], 1) for row in rows if row["n_depth"] == past)
        for past in (0, *PASTS)
    ]


def open_tuned(model: Path, args: argparse.Namespace) -> Session:
    log = CACHE / "decoders.db"
    if args.budget:
        hone_command("tune", model, "--open", "all", "--threads", args.threads, "--budget", args.budget, "--db", log)
    return hone.InferenceSession(model, threads=args.threads, db=log if log.exists() else None)


def print_table(rows: list[str], ours: dict[str, Timer], peers: dict[str, Timer], rounds: int) -> None:
    timers = ours | peers
    times: dict[str, list[list[float]]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            time.sleep(REST_SECONDS)
            times[name].append(timer())
    columns = ["ms", *timers, *(f"Lead of {name}" for name in ours)]
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for index, row in enumerate(rows):
        own = {name: np.array(each)[:, index] for name, each in times.items()}
        fastest = min((own[name] for name in peers), key=np.median)
        leads = [with_spread(list(fastest / own[name])) for name in ours]
        print("| " + " | ".join([row, *(f"{np.median(each):.2f}" for each in own.values()), *leads]) + " |", flush=True)


def measure_smollm(args: argparse.Namespace) -> None:
    def timer_of(session: Session) -> Timer:
        return partial(time_steps, lambda: Text(session).add)

    models = {f"hone, {maker}'s file": made(f"smollm_{maker}") / "model.onnx" for maker in ("genai", "optimum")}
    ours = {name: timer_of(open_tuned(model, args)) for name, model in models.items()}
    peers: dict[str, Timer] = {
        "onnxruntime-genai": genai_timer(args.threads),
        "llama.cpp": partial(time_llama, args.llama_bench, args.threads),
    }
    print_table(STEPS, ours, peers, args.rounds)
    log = ["--db", log] if (log := CACHE / "decoders.db").exists() else []
    for name, model in models.items():
        timed = hone_command("bench", model, "--open", "all", "--threads", args.threads, *log)
        shares = " and ".join(f"{step['bandwidth_share']:.0%}" for step in timed["steps"][1:])
        print(f"{name}: tokens use {shares} of {timed['bytes_per_second'] / 1e9:.0f} GB/s")


def measure_whisper(args: argparse.Namespace) -> None:
    """Each runtime decodes the same number of tokens, whatever they are."""
    features = np.random.RandomState(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    parts = [made("whisper") / f"{part}.onnx" for part in ("encoder_model", "decoder_model_merged")]
    other = ctranslate2.models.Whisper(
        str(made("whisper_ctranslate2")), compute_type="int8", intra_threads=args.threads
    )

    def with_ctranslate2() -> None:
        source = ctranslate2.StorageView.from_array(features)
        options = {"beam_size": 1, "max_length": 2 * WHISPER_TOKENS, "suppress_tokens": [END_OF_SPEECH]}
        assert len(other.generate(source, [WHISPER_START], **options)[0].sequences_ids[0]) == WHISPER_TOKENS

    def timer_of(run: Callable[[], object]) -> Timer:
        return lambda: [min(milliseconds(run) for _ in range(2))]

    def with_sessions(open_part: Callable[[Path], Session]) -> Timer:
        encoder, decoder = map(open_part, parts)
        return timer_of(partial(transcribe, encoder, decoder, features, WHISPER_TOKENS))

    peers = {
        "onnxruntime": with_sessions(partial(open_peer, threads=args.threads)),
        "CTranslate2": timer_of(with_ctranslate2),
    }
    ours = {"hone": with_sessions(partial(open_tuned, args=args))}
    print_table([f"Whisper-tiny, {WHISPER_TOKENS} tokens"], ours, peers, args.rounds)


def main() -> None:
    timed = {"smollm": measure_smollm, "whisper": measure_whisper}
    parser = argparse.ArgumentParser(prog="./dev bench decoders", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--budget", default="60s", help="for tuning each file; empty takes what has been tuned")
    # conda-forge's build uses no AVX, so one that is built for this CPU is the harder peer.
    parser.add_argument("--llama-bench", type=Path, default=CACHE.parent / "llama/bin/llama-bench")
    parser.add_argument("--only", choices=(*timed, *FACTS), nargs="+", default=[*timed, *FACTS])
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # So that no log is found.
        for name in args.only:
            timed[name](args) if name in timed else FACTS[name]()


if __name__ == "__main__":
    main()
