"""A model in words."""

import textwrap

from jaxnet.models.model import Model

_MEASURES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


def summary(model: Model) -> str:
    """What a model is, and how good."""
    decoding, columns = model.decoding, model.encoding.columns
    kind = "Series model" if model.memory else "Model" if decoding.classes is None else "Classifier"
    used = [column.name for column in columns if not column.note]
    shapes = ", ".join(f"{len(each.shares)} × {each.net}" for each in model.committee)
    lines = [f"{kind} of {_listed(decoding.names)} from {_listed(used) or 'its own past'}"]
    if decoding.classes is not None:
        lines.append(f"Classes: {_listed([str(label) for label in decoding.classes])}")
    lines.append(f"Networks: {shapes}")
    if model.memory:
        lags = model.memory
        lines.append(f"Lags: inputs {list(lags.input_lags)}, feedback {list(lags.feedback_lags)}")
    if unused := [f"{column.name} ({column.note})" for column in columns if column.note]:
        lines.append(f"Not used: {_listed(unused)}")

    last_heading = None
    for score in model.scores:
        if score["split"] == "training":
            continue
        heading = f"{score['output']}, {score['split']} ({score['rows']:,} rows):"
        if heading != last_heading:
            lines.append(last_heading := heading)
        figures = (
            f"{label} {score[key]:<9.4g}" for key, label in _MEASURES.items() if key in score
        )
        lines.append(f"  {score['method']:<12}{' '.join(figures)}".rstrip())
    return "\n".join([*lines, *model.about.get("notes", ())])


def _listed(names: "list[str] | tuple[str, ...]") -> str:
    return textwrap.shorten(", ".join(names), 160, placeholder=f" ... ({len(names)} in all)")
