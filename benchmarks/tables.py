"""Results as Markdown."""

from collections.abc import Iterable, Iterator

from benchmarks.tasks import RENDERS, TASKS, Case

Results = dict[Case, dict]


def format_markdown(results: Results) -> str:
    cases = sorted(results, key=lambda case: (case.size, case.device, TASKS.index(case.task), case))
    results = {case: results[case] for case in cases}
    succeeded = {case: metrics for case, metrics in results.items() if "error" not in metrics}
    machines = "\n".join(dict.fromkeys(metrics["hardware"] for metrics in results.values()))
    failures = (_format_case(case) | {"Failed": results[case]["error"]} for case in cases if case not in succeeded)
    row_builders = (
        _build_render_rows,
        _build_other_rows,
        _build_latency_rows,
        _build_scaling_rows,
        _build_agreement_rows,
    )
    tables = map(_format_table, (*(build_rows(succeeded) for build_rows in row_builders), failures))
    return "\n\n".join(filter(None, (machines, *tables)))


def _format_table(rows: Iterable[dict[str, str]]) -> str:
    """Omit columns that contain only empty cells or "cpu"."""
    rows = list(rows)
    headers = [header for header in (rows[0] if rows else ()) if any(row[header] not in ("", "cpu") for row in rows)]
    lines = [
        headers,
        ["---"] * len(headers),
        *([row[header].replace("|", "\\|") for header in headers] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _format_case(case: Case) -> dict[str, str]:
    return {"Shot": str(case.size), "Task": case.task, "Interface": case.interface, "Device": case.device}


def _format_metric(metrics: dict, name: str, template: str, divisor: float = 1) -> str:
    return template.format(metrics[name] / divisor) if name in metrics else ""


def _format_memory(metrics: dict) -> dict[str, str]:
    return {
        "Peak memory": _format_metric(metrics, "peak_mb", "{:,.0f} MB"),
        "On the GPU": _format_metric(metrics, "gpu_mb", "{:,.0f} MB"),
    }


def _format_costs(case: Case, metrics: dict) -> dict[str, str]:
    return _format_case(case) | {
        "Seconds": _format_metric(metrics, "seconds", "{:.1f}"),
        "Seconds per frame": _format_metric(metrics, "seconds", "{:.3f}", case.size.frames),
        "CPU seconds per frame": _format_metric(metrics, "cpu_seconds", "{:.2f}", case.size.frames),
    }


def _build_render_rows(results: Results) -> Iterator[dict[str, str]]:
    for case, metrics in results.items():
        if case.task in RENDERS:
            baseline = results.get(Case(case.size, "floor"), {})
            yield _format_costs(case, metrics) | {
                "I/O floor per frame": _format_metric(baseline, "seconds", "{:.3f}", case.size.frames),
                "Times the floor": _format_metric(metrics, "seconds", "{:.1f}", baseline["seconds"])
                if baseline
                else "",
                "Frames/s": f"{case.size.frames / metrics['seconds']:.1f}",
                **_format_memory(metrics),
            }


def _build_other_rows(results: Results) -> Iterator[dict[str, str]]:
    for case, metrics in results.items():
        if case.task in ("rerun", "track", "matte", "qc", "publish"):
            yield _format_costs(case, metrics) | _format_memory(metrics)


def _build_latency_rows(results: Results) -> Iterator[dict[str, str]]:
    for case, metrics in results.items():
        if case.task in ("start-up", "preview"):
            latencies = {"Seconds": "seconds", "The next frame": "next_seconds"}
            cells = {header: _format_metric(metrics, name, "{:.2f}") for header, name in latencies.items()}
            yield _format_case(case) | cells | _format_memory(metrics)


def _build_scaling_rows(results: Results) -> Iterator[dict[str, str]]:
    for case, short in results.items():
        long = results.get(case._replace(size=case.size._replace(frames=10 * case.size.frames)))
        if long and case.task != "floor":
            ratios = {"Ten times the frames: time": "seconds", "Memory": "peak_mb"}
            cells = {
                header: _format_metric(long, name, "{:.2f}", short.get(name, 1)) for header, name in ratios.items()
            }
            yield _format_case(case) | cells


def _build_agreement_rows(results: Results) -> Iterator[dict[str, str]]:
    for case, metrics in results.items():
        if case.task == "agreement":
            yield {
                "Shot": str(case.size),
                "Device": case.device,
                "PSNR on the CPU, dB": f"{metrics['cpu_db']:.3f}",
                "Device minus CPU": f"{metrics['device_db'] - metrics['cpu_db']:+.3f}",
                "PSNR between the two": f"{metrics['between_db']:.1f}",
            }
