"""The report's figures, each as PNG bytes. Matplotlib loads only when one is drawn."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np

from gslpy.arrays import Array, normalize_rows
from gslpy.io.datadir import Utterance
from gslpy.io.options import FRAME_SHIFT

_SHOWN_FRAMES = 300
_MOST_BARS = 60
_MOST_ROWS = 20
_MOST_CHANNELS = 6
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def _png[**P](draw: Callable[P, Any]) -> Callable[P, bytes]:
    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> bytes:
        import matplotlib

        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a phone's symbol may be missing from the font
            draw(*args, **kwargs).savefig(buffer, format="png", dpi=110, metadata={"Software": None})
        return buffer.getvalue()

    return render


def _figure(height: float, rows: int = 1, width: float = 9.5, **layout: Any) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, sharex=True, squeeze=False, **layout)[:, 0]


@_png
def by_fraction(rows: Sequence[Mapping[str, Any]], metric: str) -> Any:
    fractions = list(dict.fromkeys(row["fraction"] for row in rows))
    systems = list(dict.fromkeys(row["system"] for row in rows if row["system"] != "best"))
    figure, (axes,) = _figure(max(4.2, 0.2 * len(systems)))
    for number, system in enumerate(systems):
        own = [row for row in rows if row["system"] == system]
        places = np.arange(len(own)) + (0.14 if len(fractions) > 1 else 0.9) * ((number + 0.5) / len(systems) - 0.5)
        colour = f"C{number % 10}"
        axes.plot(
            places,
            [row["test"] for row in own],
            "osD^"[number // 10 % 4] + "-",
            color=colour,
            label=system,
            markersize=4,
        )
        axes.vlines(places, *np.transpose([row["test_interval"] for row in own]), color=colour, alpha=0.5)
    axes.set_xticks(range(len(fractions)), [f"{fraction}%" for fraction in fractions])
    axes.set(xlabel="Share of the training labels", ylabel=f"{metric} (test, 95% intervals)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


@_png
def by_minutes(rows: Sequence[Mapping[str, Any]], metric: str) -> Any:
    """A system that has had no minutes is a level line."""
    figure, (axes,) = _figure(4.2)
    for number, system in enumerate(dict.fromkeys(row["system"] for row in rows)):
        own = [row for row in rows if row["system"] == system]
        minutes, rates = ([row[name] for row in own] for name in ("minutes", "test"))
        if any(minutes):
            axes.plot(minutes, rates, "o-", color=f"C{number}", label=system, markersize=4)
            axes.vlines(minutes, *np.transpose([row["test_interval"] for row in own]), color=f"C{number}", alpha=0.4)
        else:
            axes.axhline(rates[0], color=f"C{number}", linestyle=("--", ":")[number % 2], label=system)
    axes.set(xlabel="Minutes of speech transcribed", ylabel=f"{metric} (test, 95% intervals)")
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    figure.legend(loc="outside right upper", frameon=False)
    return figure


@_png
def gains(by_name: Mapping[str, float], what: str, label: str = "Gain in accuracy, points") -> Any:
    ranked = sorted(by_name.items(), key=lambda item: -item[1])
    names = [name for name, _ in ranked]
    values = np.array([value for _, value in ranked])
    figure, (axes,) = _figure(3)
    axes.bar(range(len(names)), values, color=np.where(values >= 0, "#3b75af", "#c4553b"))
    named = len(names) <= _MOST_BARS
    axes.set_xticks(range(len(names)) if named else [], names if named else [], rotation=90 if len(names) > 10 else 0)
    axes.axhline(0, color="#444", linewidth=0.8)
    axes.set(xlabel=what, ylabel=label)
    return figure


@_png
def confusion(counts: Array, names: Sequence[str]) -> Any:
    figure, (axes,) = _figure(7, width=8.8)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class's frames", shrink=0.6
    )
    if len(names) <= _MOST_BARS:
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


@_png
def utterance(
    source: Utterance, channel: int | None, panels: Mapping[str, Array], truth: Array, names: Sequence[str]
) -> Any:
    from gslpy.io.audio import SAMPLE_RATE, Sound

    truth = truth[:_SHOWN_FRAMES]
    end = len(truth) * FRAME_SHIFT
    panels = {title: values[:_SHOWN_FRAMES] for title, values in panels.items()}
    figure, axes = _figure(7.5, len(panels) + bool(source.audio))
    if source.audio:
        samples = Sound(source.audio).read(
            source.start, source.start + end + 0.015, channel if source.channel is None else source.channel
        )
        windows = np.lib.stride_tricks.sliding_window_view(np.diff(samples), 128)[::32] * np.hanning(128)
        decibels = 20 * np.log10(abs(np.fft.rfft(windows, 512)).T + 1)
        extent = (0, end, 0, SAMPLE_RATE / 2000)
        axes[0].imshow(decibels, "Greys", origin="lower", aspect="auto", extent=extent, vmin=decibels.max() - 60)
        axes[0].set(ylabel="kHz", title="Spectrogram")
    # The classes that are spoken, in order of appearance, then the first pass's favourite mistakes.
    mass = normalize_rows(next(iter(panels.values()))).sum(axis=0)
    shown = list(dict.fromkeys([*truth[truth >= 0].tolist(), *np.argsort(-mass)[: _MOST_ROWS // 2].tolist()]))[
        : 2 * _MOST_ROWS
    ]
    line = [shown.index(label) if label in shown else np.nan for label in truth.tolist()]
    for panel, (title, values) in zip(axes[-len(panels) :], panels.items()):
        panel.imshow(
            values[:, shown].T,
            "Blues",
            aspect="auto",
            vmin=0,
            vmax=1,
            extent=(0, end, len(shown) - 0.5, -0.5),
            interpolation="nearest",
        )
        panel.plot(
            (np.arange(len(truth)) + 0.5) * FRAME_SHIFT, line, "_", color="#d1492e", markersize=3, markeredgewidth=0.9
        )
        panel.set_yticks(range(len(shown)), [names[column] for column in shown], fontsize=6.5)
        right = np.mean((values.argmax(axis=1) == truth)[truth >= 0]) if (truth >= 0).any() else 0
        panel.set_title(f"Posteriors of {title}: {right:.0%} of these frames right")
    axes[-1].set_xlabel("Seconds")
    return figure


@_png
def by_mixtures(curves: Mapping[str, Mapping[int, float]]) -> Any:
    figure, (axes,) = _figure(4)
    for name, curve in curves.items():
        axes.plot(np.log2(list(curve)), list(curve.values()), "o-", label=name, markersize=4)
        axes.set_xticks(np.log2(list(curve)), list(map(str, curve)))
    axes.set(xlabel="Gaussians in a state, at most", ylabel="Phone accuracy on dev, %")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


@_png
def tracks(truth: Array, predictions: Mapping[str, Array]) -> Any:
    channels = np.unique(np.linspace(0, truth.shape[1] - 1, _MOST_CHANNELS).astype(int))
    figure, axes = _figure(1 + 1.2 * len(channels), len(channels))
    times = np.arange(len(truth))[:_SHOWN_FRAMES] * FRAME_SHIFT
    for panel, channel in zip(axes, channels):
        panel.plot(times, truth[: len(times), channel], color="#222", linewidth=1.3, label="true")
        for name, values in predictions.items():
            panel.plot(times, values[: len(times), channel], linewidth=1, label=name)
        panel.set_ylabel(f"Channel {channel}")
    axes[-1].set_xlabel("Seconds")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


@_png
def accents(pitch: Array, truth: Array, output: Array, name: str) -> Any:
    figure, (top, bottom) = _figure(4, 2)
    times = np.arange(len(truth)) * FRAME_SHIFT
    top.plot(times, np.where(pitch[:, 2] > 0, np.exp(pitch[:, 0]), np.nan), ".", markersize=3)
    top.set_ylabel("F0, Hz")
    bottom.fill_between(times, truth, step="mid", color="#f0c75e", label="target")
    bottom.plot(times, output, color="#c2457f", label=name)
    bottom.set(xlabel="Seconds", ylabel="Accent probability", ylim=(-0.02, 1.02))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
