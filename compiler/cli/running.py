"""What `run` does once its flags are parsed."""

from collections.abc import Sequence
from pathlib import Path

from onnx2cann.compiler.cli.flags import warn
from onnx2cann.compiler.cli.outputs import output_stems, run_and_save, save_inputs_to, show_outputs
from onnx2cann.compiler.cli.verdict import show_progress
from onnx2cann.compiler.data.sample import Sample, assign_files, read_sample
from onnx2cann.compiler.data.sets import list_samples
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.program import Program
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error, printable
from onnx2cann.passes.pictures.preprocessing import Preprocessing


def run_files(
    module: Module,
    arguments: Sequence[str],
    preprocessing: Preprocessing,
    device: str,
    folder: Path | None,
    inputs_folder: Path | None,
) -> None:
    files, program = assign_files(module.input_types, arguments), Program(module)
    samples = list_samples(files, list(module.routine.inputs), excluded=folder)
    names = list(module.routine.outputs)
    pixel_inputs = [pixels.for_model(pixels.dtype, pixels.shape, preprocessing) for pixels in module.pixel_inputs]
    if any(pixels.preprocessing != preprocessing for pixels in module.pixel_inputs):
        warn("the program prepares its frames as it was compiled to; the picture flags only fit a photo into a frame")
    for note in samples.notes:
        warn(note)

    def run(sample: Sample, stems: Sequence[str]) -> list[list[object]]:
        paths = {name: folder / f"{stem}.npy" for name, stem in zip(names, stems)} if folder else {}
        if inputs_folder:
            save_inputs_to(inputs_folder, sample)
        return run_and_save(lambda feeds: program.run(feeds, device), sample, paths)

    if not any(path.is_dir() for path in files.values()):
        [entry] = samples.entries
        show_outputs(run(read_sample(module.input_types, entry, preprocessing, pixel_inputs), output_stems(names)))
        return
    unreadable: list[Error] = []
    for entry in show_progress(samples.entries, samples.count):
        try:
            sample = read_sample(module.input_types, entry, preprocessing, pixel_inputs)
        except Error as error:
            unreadable.append(error)
            continue
        run(sample, [f"{sample.stem}_{index}" for index in range(len(names))])
    done = counted((samples.count or 0) - len(unreadable), "sample")
    where = f"are in {folder}, as NAME_0.npy and so on" if folder else "are not saved (use -o DIR)"
    print(printable(f"The outputs of {done} {where}"))
    if unreadable:
        cause = f"{counted(len(unreadable), 'sample')} could not be read"
        raise Error(cause, unreadable[0].help, [error.cause for error in unreadable[:5]])
