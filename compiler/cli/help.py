"""A command's --help: its flags in groups, and an example."""

from typing import Any

from typer.core import TyperCommand

# By the names of their parameters. The others are the command's own.
_GROUPS = {
    "Chip and precision": "soc precision keep_dtype board strict resize_strategy",
    "Shapes and outputs": "input_shape dynamic_batch_size dynamic_image_size dynamic_dims max_dim out_nodes",
    "What the model wants done to a picture": "preset letterbox scale mean std bgr",
    "Volumes and large pictures": "window spacing tile overlap",
    "A camera's bytes": "pixels frame frame_stride color_matrix aipp",
    "Judging": "labels max_drop reference task decoder conf iou min_dice tolerance jobs",
    "General": "settings no_settings help",
}
_PHOTOS = "--input photos --preset ultralytics"
EXAMPLES = {
    "demo": "demo unet",
    "check": "check yolo.onnx --soc all",
    "compare": f"compare yolo.onnx --soc Ascend310P3 --precision fp16 {_PHOTOS} --report report.html",
    "tune": f"tune yolo.onnx --soc Ascend310P3 {_PHOTOS} -o keep.txt",
    "quantize": "quantize unet.onnx --soc Ascend310P3 --input photos -o int8.onnx",
    "export": "export yolo.onnx --soc Ascend310P3 --precision fp16 -o atc",
    "compile": "compile yolo.onnx --soc Ascend310P3 --precision fp16 -o yolo.cann",
    "emit": "emit yolo.cann -o deploy",
    "run": f"run yolo.cann {_PHOTOS} -o outputs",
    "inspect": "inspect yolo.onnx --soc Ascend310P3 -o graph.html",
    "diff": "diff yolo.cann other.cann",
}


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        group_of = {name: title for title, names in _GROUPS.items() for name in names.split()}
        records: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *_GROUPS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                own = "Arguments" if parameter.param_type_name == "argument" else "Options"
                spellings, text = record
                records[group_of.get(parameter.name or "", own)].append((_without_atc_spellings(spellings), text))
        for title, rows in records.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
        with formatter.section("Example"):
            formatter.write(f"  onnx2cann {EXAMPLES[self.name or '']}\n")


def _without_atc_spellings(spellings: str) -> str:
    """Those have underscores. They are taken all the same."""
    words = [word for word in spellings.split(" ") if not (word.startswith("--") and "_" in word)]
    flags = [word.rstrip(",") for word in words if word.startswith("-")]
    return spellings if len(words) == len(spellings.split(" ")) else " ".join([", ".join(flags), *words[len(flags) :]])
