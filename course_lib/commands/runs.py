"""`course3d train`, `evaluate` and `predict`."""

import argparse
import contextlib
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..scales import SCALES
from . import Commands
from .read_options import (
    DEPTH_OPTIONS,
    TABLE_OPTIONS,
    add_folder_options,
    add_read_options,
    read_options,
)

_BOX = ("x", "y", "z", "length", "width", "height", "yaw")


@contextlib.contextmanager
def _plain_warnings(shown: bool = True) -> Iterator[None]:
    """On standard error, without the line of our code that Python would quote."""
    with warnings.catch_warnings(action="default" if shown else "ignore", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
        yield


def _own_network(where: str | None) -> Any:
    """The class or function that `FILE.py:NAME` stands for. The file is run."""
    if where is None:
        return None
    file, _, name = where.rpartition(":")
    spec = importlib.util.spec_from_file_location("own_network", file)
    if spec is None or spec.loader is None or not Path(file).is_file():
        raise ValueError(f"{where} must be a Python file and a class in it, as in net.py:Net.")
    sys.path.insert(0, str(Path(file).resolve().parent))  # it may import its neighbours
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, name, None)):
        raise ValueError(f"{file} has no class {name}.")
    return getattr(module, name)


def _train(args: argparse.Namespace) -> None:
    from .. import project
    from ..training.parallel import rank

    names = "scale up any_heading start like seed device epochs minutes batch_size learning_rate"
    settings = {name: getattr(args, name) for name in names.split()}
    model = _own_network(args.model) if ".py" in args.model else args.model
    first = rank() == 0
    try:
        with _plain_warnings(first):
            run = project.train(
                model, args.data, args.out, read_options=read_options(args), **settings
            )
    except KeyboardInterrupt:
        if first:
            print(f"Interrupted. Repeat the command to resume from {args.out}.")
        raise
    if first:
        scores = ", ".join(f"{k} {v:.4f}" for k, v in run.metrics.items() if k.startswith("test_"))
        print(f"{scores}, after {run.metrics['train_seconds']:.0f} s. Saved in {args.out}.")


def _evaluate(args: argparse.Namespace) -> None:
    from .. import project

    with _plain_warnings():
        scores = project.evaluate(
            args.folder,
            args.data,
            everything=args.all,
            report=args.out,
            model=_own_network(args.model),
            up=args.up,
            read_options=read_options(args),
            device=args.device,
        )
    page, count = scores.pop("report"), scores.pop("samples")
    which = "samples" if args.all else "samples of the test split"
    print(f"{', '.join(f'{k} {v:.4f}' for k, v in scores.items())}, on {count:,} {which}.")
    print(f"Wrote {page}.")


def _predict(args: argparse.Namespace) -> None:
    from ..documents import write_csv
    from ..project.predicting import Predictor
    from ..project.stored import open_run

    table, failed = sys.stdout, 0
    with _plain_warnings(), contextlib.redirect_stdout(sys.stderr):  # whatever a network prints
        run = open_run(args.folder, _own_network(args.model), args.up, args.device)
        predictor = Predictor(run, args.files, args.out, args.category, read_options(args))
        with predictor.lock_output():
            write_csv(
                table, [["file", "label", "confidence", *(_BOX if run.kind == "boxes" else ())]]
            )
            for path in predictor.paths:
                try:
                    found = predictor(path)
                except ValueError as error:
                    print(f"Skipped {error}")
                    failed += 1
                    continue
                for one in found:
                    numbers = (n if n is None else round(n, 4) for n in (one.confidence, *one.box))
                    write_csv(table, [[str(path), one.label, *numbers]])
                if found and found[0].written:
                    print(f"Wrote {found[0].written}.")
    if failed:
        raise ValueError(f"{failed} of {len(predictor.paths)} files were skipped.")


def _add_train(train: argparse.ArgumentParser) -> None:
    train.add_argument(
        "model", help="a recipe, such as quick or pointnet-parts, or your own FILE.py:CLASS"
    )
    train.add_argument("--data", help="a set's name or a folder; built-in data by default")
    train.add_argument(
        "--out", type=Path, required=True, metavar="RUN", help="resumed if unfinished"
    )
    budget = train.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="instead of the recipe's epochs")
    budget.add_argument("--epochs", type=int)
    train.add_argument("--batch-size", type=int, help="for all processes together")
    train.add_argument("--learning-rate", type=float)
    train.add_argument(
        "--from", dest="start", metavar="RUN", help="fine-tune a run, or shipped weights by name"
    )
    train.add_argument(
        "--any-heading", action="store_true", help="for objects or scans that face any way"
    )
    train.add_argument("--like", metavar="RECIPE", help="how to train your own network")
    train.add_argument("--scale", choices=SCALES, default="laptop", help="paper: published widths")
    train.add_argument("--device", default="auto", help="auto, cpu or cuda")
    train.add_argument("--seed", type=int, default=0)
    train.set_defaults(run=_train)
    add_folder_options(train)


def _add_run(command: argparse.ArgumentParser, options: dict[str, str]) -> None:
    command.add_argument("folder", metavar="RUN", help="a run, or the name of shipped weights")
    command.add_argument("--model", metavar="FILE.py:CLASS", help="if the network is your own")
    command.add_argument("--device", default="auto", help="auto, cpu or cuda")
    command.add_argument("--up", help="the files' up axis, if it is not that of the training files")
    add_read_options(command, options)


def add_to(commands: Commands) -> None:
    _add_train(commands.add_parser("train", help="train a model and score it on the test split"))

    evaluate = commands.add_parser("evaluate", help="score a run, and write a report")
    _add_run(evaluate, TABLE_OPTIONS)
    evaluate.add_argument("--data", help="a set's name or a folder; the run's own by default")
    evaluate.add_argument("--all", action="store_true", help="every file, not only the test split")
    evaluate.add_argument("--out", metavar="PAGE.html", help="instead of RUN/report.html")
    evaluate.set_defaults(run=_evaluate)

    predict = commands.add_parser("predict", help="a run's answers for new files, as CSV")
    _add_run(predict, TABLE_OPTIONS | DEPTH_OPTIONS)
    predict.add_argument("files", nargs="+", metavar="FILE", help="or a folder of them")
    predict.add_argument(
        "--out", metavar="FOLDER", help="for a segmenter's copies, instead of RUN/predictions"
    )
    predict.add_argument("--category", help="the objects' class, which a network for parts needs")
    predict.set_defaults(run=_predict)
