"""One function a command: open what it names, call the job, and print."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

from elemspark.cli import printing
from elemspark.jobs import diff as comparing
from elemspark.jobs import simulate as sampling
from elemspark.jobs import summarize as saving
from elemspark.jobs.fit import fit_rows, fit_saved
from elemspark.jobs.launch import on_engine
from elemspark.jobs.score import write_scores
from elemspark.lake import views
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices, time_text
from elemspark.lake.store import despite_pruning, is_misdated
from elemspark.network import Network
from elemspark.options.settings import Settings
from elemspark.report.export import exporter
from elemspark.report.output import write_view
from elemspark.simulation.planted import plant
from elemspark.simulation.rows import Process
from elemspark.util.errors import InputError
from elemspark.util.files import Files, is_local, locate
from elemspark.util.notices import Notice, notice_on, notices_in
from elemspark.util.redaction import redact


def fit(arguments: Namespace, settings: Settings) -> None:
    if arguments.stats:
        run = fit_saved(arguments.stats, settings, arguments.out)
    else:
        run = fit_rows(arguments.input, settings, arguments.out)
    printing.summary(run, _shown(arguments.out))


def summarize(arguments: Namespace, settings: Settings) -> None:
    record = saving.summarize(
        arguments.input, settings, arguments.out, lambda notice: printing.notices([notice])
    )
    printing.notices(notices_in(record) + notice_on("identifiers_unsaved", record["withheld"]))
    if record["replaces"]:
        printing.notices([Notice("replaces_slice", values={"slice_id": record["replaces"]})])
    day = f" for {time_text(record['as_of'])}" if record["as_of"] else ""
    day += f", in steps of {record['step']}," if record["step"] else ""
    print(
        f"Saved the statistics of {record['n_rows']:,} rows{day} as slice {record['slice_id']} in "
        f"{_shown(arguments.out)}"
    )


def diff(arguments: Namespace, settings: Settings) -> None:
    run = comparing.diff(arguments.before, arguments.after, settings, arguments.out)
    printing.summary(run, _shown(arguments.out))


def sql(arguments: Namespace, settings: Settings) -> None:
    lake = Lake(*_locate(arguments.lake, settings))
    chosen = partial(lake.choose, arguments.run, arguments.run_as_of)
    if arguments.views:
        chosen()
        print("".join(f"{statement};\n" for statement in views.statements(lake, arguments.views)), end="")
    else:
        table = despite_pruning(lambda: views.query(lake, chosen(), arguments.query))
        printing.result(table, arguments.format)


def report(arguments: Namespace, settings: Settings) -> None:
    from elemspark.report.page import write_page

    lake = Lake(*_locate(arguments.lake, settings))
    run = lake.load(arguments.run, arguments.run_as_of)
    write_page(run, *_locate(arguments.out, settings), arguments.focus, lake)
    print(f"Wrote {_shown(arguments.out)}")


def export(arguments: Namespace, settings: Settings) -> None:
    encode, network = exporter(arguments.out), _network(arguments.lake, arguments, settings)
    write_view(*_locate(arguments.out, settings), encode(network))
    print(f"Wrote {_shown(arguments.out)}")


def score(arguments: Namespace, settings: Settings) -> None:
    network = _network(arguments.model, arguments, settings)
    out = write_scores(network, arguments.input, arguments.keep, settings, arguments.out)
    print(f"Wrote the scores against run {network.run['run_id']} to {out}")


def simulate(arguments: Namespace, settings: Settings) -> None:
    model = plant(arguments.graph, arguments.kind, arguments.variables, arguments.seed, arguments.levels)
    process = Process(model, arguments.rows, arguments.seed, arguments.row_kind, arguments.row_parameter)
    keyed = sampling.Keyed.from_settings(process, settings, arguments.entities)
    job = partial(sampling.simulate, process=process, out=arguments.out, keyed=keyed)
    root = on_engine(job, settings, arguments.out)
    print(f"Wrote {arguments.rows:,} rows of {arguments.variables:,} variables to {root}/data")
    print(f"Wrote their {len(model.edges):,} planted edges to {root}/truth.csv")
    if keyed and keyed.time:
        print(f"Wrote their {len(keyed.series.leads):,} planted leads to {root}/leads.csv")


def prune(arguments: Namespace, settings: Settings) -> None:
    where, root = _locate(arguments.lake, settings)
    store = Slices(where, root) if Slices(where, root).exists() else Lake(where, root)
    if not store.records() and not where.stat(f"{root}/_staging"):
        raise InputError(f"{root} holds neither runs nor statistics. Check the path.")
    store.remove_empty_records()
    old, abandoned = store.beyond(arguments.keep), store.abandoned(arguments.grace * 3600)
    for key in old:
        store.remove(key)
    abandoned = list(filter(store.discard, abandoned))
    for record in filter(is_misdated, store.records()):
        key, day = record[store.key], f"{record['as_of']:%Y-%m-%d}"
        path = f"{root}/{store.record_folder}/{key}.parquet"
        printing.notices([Notice("misdated", values={"key": key, "day": day, "path": path})])
    print(f"Removed {len(old):,} {store.record_folder} and {len(abandoned):,} abandoned attempts from {root}")


def _locate(path: str, settings: Settings) -> tuple[Files, str]:
    return on_engine(lambda engine: engine.locate(path), settings, None, [path])


def _network(path: str, arguments: Namespace, settings: Settings) -> Network:
    return Network.from_model(Lake(*_locate(path, settings)).load(arguments.run, arguments.run_as_of))


def _shown(path: str) -> str:
    return locate(path)[1] if is_local(path) else redact(path.rstrip("/"))
