"""Answers the flags of ATC that a command does not take, for people who paste their ATC command."""

import typer

from onnx2cann.errors import Error

_FOR_ATC_ALONE = "it steers ATC's own compiler; leave it out here, and add it to the convert.sh that `export` writes"
_TUNING_FLAGS = """
    ac_parallel_enable aicore_num atomic_clean_policy buffer_optimize cluster_config core_type debug_dir deterministic
    deterministic_level disable_reuse_memory enable_attr_compression enable_scope_fusion_passes enable_single_stream
    enable_small_channel export_compile_stat external_weight fusion_switch_file h2d_overlapped_with_compute
    hccl_sub_comm_config host_env_cpu host_env_os jit_compile mdl_bank_path multi_stream_parallel_mode
    oo_constant_folding oo_dead_code_elimination oo_level op_bank_path op_compiler_cache_dir op_compiler_cache_mode
    op_debug_config op_debug_level op_precision_mode op_select_implmode optimization_switch optypelist_for_implmode
    quant_dumpable raw_ge_options raw_ge_options_ignore_unsupported shape_generalized_build_mode sparsity
    static_model_ops_lower_limit status_check tiling_schedule_optimize topo_sorting_mode virtual_type
"""
_SAME_TYPES = "inputs and outputs keep the model's types and layouts; leave it out"
_KEEP_LIST = "name the nodes, or OpType:: lines, in a file for --keep-dtype"

ANSWERS = {
    **dict.fromkeys(_TUNING_FLAGS.split(), _FOR_ATC_ALONE),
    "allow_hf32": "use --precision hf32",
    "check_report": "use `onnx2cann check --format json`",
    "compression_optimize_conf": "use `onnx2cann quantize`",
    "customize_dtypes": _KEEP_LIST,
    "display_model_info": "use `onnx2cann inspect`",
    "dump_mode": "use `onnx2cann inspect --format json`",
    "framework": "only ONNX, which is framework 5, is read; export the model to ONNX",
    "input_format": "the model's own layout is used; leave it out",
    "input_fp16_nodes": _SAME_TYPES,
    "input_shape_range": "list the shapes with --dynamic-dims, --dynamic-batch-size or --dynamic-image-size",
    "is_input_adjust_hw_layout": _SAME_TYPES,
    "is_output_adjust_hw_layout": _SAME_TYPES,
    "is_weight_clip": "weights are always clipped to float16's range, as by ATC's default; leave it out",
    "json": "use `onnx2cann inspect --format json`",
    "log": "there is no log; warnings go to standard error",
    "mode": "0 is `compile`, 3 is `check`, and 1, 5 and 6 are `inspect`",
    "modify_mixlist": _KEEP_LIST,
    "om": ".om files are not read; give the ONNX file that it was made from",
    "op_name_map": "add a rule for your operator with a plugin",
    "output": "this command writes no model; leave it out",
    "output_type": _SAME_TYPES,
    "singleop": "put the operator into an ONNX file of one node",
    "weight": "that is for Caffe; export the model to ONNX",
}


def without_atc_flags(app: typer.Typer, arguments: list[str]) -> list[str]:
    """Takes --model and --framework=5. Raises an Error that answers all the other flags that only ATC has."""
    names = {argument[2:].partition("=")[0].replace("-", "_") for argument in arguments if argument.startswith("--")}
    if names.isdisjoint({"model", *ANSWERS}):
        return arguments
    command = getattr(typer.main.get_command(app), "commands", {}).get(arguments[0])
    if command is None:
        raise Error("a command must come first", "start with `onnx2cann compile`, or see `onnx2cann --help`")
    own = {flag for parameter in command.params for flag in parameter.opts}
    kept, answers, words = [], [], iter(arguments)
    for word in words:
        flag, has_value, value = word.partition("=")
        name = flag[2:].replace("-", "_")
        if not flag.startswith("--") or flag in own or name not in ("model", *ANSWERS):
            kept.append(word)
            continue
        value = value if has_value else next(words, "")
        if name == "model":
            kept.append(value)
        elif (name, value) != ("framework", "5"):
            answers.append(f"{flag}: {ANSWERS[name]}")
    if answers:
        raise Error(
            f"`{arguments[0]}` does not take {'these flags' if answers[1:] else 'this flag'} of ATC", "", answers
        )
    return kept
